# Codex runs commands in a login shell, whose profile may reset the PATH. Bash reads this file after the profile.
if [ -r "${CTXLADDER_BASH_ENV-}" ]; then . "$CTXLADDER_BASH_ENV"; fi
command -v ctxladder >/dev/null || PATH="$PATH${CTXLADDER_FOLDER:+:$CTXLADDER_FOLDER}"
