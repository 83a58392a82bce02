// Written by `ctxladder setup`, and removed by `ctxladder setup --remove`.
// It passes Claude Code's compaction on to ctxladder, which decides all of it.

const SETUP = {};
const PATIENCE_MS = 30_000;
const WATCH_MS = 30_000;

let ladder; // What followed /ladder, until its compaction starts.
let queued; // Settles when the last /ladder has asked for its compaction.
let outcome; // A line that is logged during a compaction lands above the new history, so this one waits.
let isInteractive;
let warnedOf; // The expiry of the cache that the person was last told of.

export function register(on) {
  on("session.start", async ($, event, next) => {
    const description = "Shrink this session now, with no model request";
    await $.command.register({ name: "ladder", description, argumentHint: "[size [what to keep]]" });
    isInteractive = event.isInteractive;
    if (isInteractive) $.clock.every(WATCH_MS, () => watchCache($));
    return next(event);
  });

  on("classic.SessionStart", async ($, event, next) => {
    if (event.prompt_cache_likely_expired) $.clock.after(500, () => isInteractive !== false && warnOfColdCache($));
    return next(event);
  });

  on("command.run", { command: "ladder" }, async ($, event) => {
    // A command may not start a compaction itself, and `$.session.compact` would pass this plugin by.
    queued = new Promise((resolve) => {
      $.clock.after(0, () => {
        const compaction = compactAsLadder($, event.args);
        resolve();
        return compaction;
      });
    });
    return {};
  });

  // `claude -p /ladder` ends once the command is recorded and its queue is empty, which may be before the timer fires.
  on("session.append", { door: "command" }, async ($, event, next) => {
    await queued;
    return next(event);
  });

  on("command.run", { command: "compact" }, async ($, event, next) => {
    const result = await next(event);
    $.clock.after(200, () => tell($));
    return result;
  });

  on("turn.complete", ($, event, next) => {
    tell($);
    return next(event);
  });

  on("session.compact", async ($, event, next) => {
    const isLadder = ladder !== undefined && event.trigger === "manual";
    if (!isLadder && SETUP.when === "never") return next(event);
    if (event.trigger === "precompute") return SETUP.when === "always" ? { skip: "not needed" } : next(event);
    const request = {
      occasion: isLadder ? "ladder" : event.trigger === "auto" ? "automatic" : "manual",
      words: isLadder ? ladder : event.instructions,
      subagent: event.agentId,
      messages: event.messages.map(({ handle, text }) => ({ handle, opening: text.slice(0, 40).toWellFormed() })),
    };
    const first = await ask($, request, next.signal);
    if (first.action !== "own") return carriedOut(first, event);
    if (first.hasFailed) return next(event);

    let own;
    try {
      own = await next(event);
    } catch (error) {
      const second = await ask($, { ...request, failure: error.message || "no reason was given" }, next.signal);
      if (second.action !== "replace") throw error;
      return carriedOut(second, event);
    }
    if (!own.messages) return own;
    const summary = own.messages[0].text.toWellFormed();
    const failure = (await run($, { occasion: "summary", summary }).catch(() => undefined))?.say;
    const second = failure ? await ask($, { ...request, failure }, next.signal) : first;
    return second.action === "own" ? own : carriedOut(second, event);
  });
}

async function compactAsLadder($, words) {
  ladder = words;
  await $.command.run({ command: "compact" }).catch((error) => (outcome = `/ladder failed: ${error.message}`));
  ladder = undefined;
  tell($);
  $.clock.after(200, () => takeBackCompact($));
}

function carriedOut({ action, say, history }, event) {
  if (action === "leave") return { skip: say };
  const held = new Map(event.messages.map((message) => [message.handle, message]));
  return { messages: history.messages.map((message) => held.get(message.handle) ?? message) };
}

// After Esc the client offers the command again, and the person's next words would start its own compaction.
async function takeBackCompact($) {
  if ((await $.prompt.read()).text.trim() === "/compact") await $.prompt.fill({ text: "" });
}

function tell($) {
  if (outcome) $.ui.log(outcome);
  outcome = undefined;
}

async function ask($, request, signal) {
  try {
    signal.throwIfAborted();
    const answer = await run($, request);
    if (answer.action === "replace") outcome = answer.say;
    return answer;
  } catch (error) {
    if (signal.aborted) return { action: "leave", say: "Cancelled." };
    $.ui.log(`ctxladder could not answer, so Claude Code compacts by itself: ${error.message}`);
    return { action: "own", hasFailed: true };
  }
}

async function run($, request) {
  const [{ version }, { transcriptPath }] = [await $.session.version(), await $.session.info()];
  const stdin = JSON.stringify({ agent: "claude", version, when: SETUP.when, session: transcriptPath, ...request });
  const done = await $.process.run([SETUP.program, "compact"], { stdin, timeoutMs: PATIENCE_MS });
  if (done.exitCode) throw new Error(done.stderr.trim().split("\n").pop() || `status ${done.exitCode}`);
  return JSON.parse(done.stdout);
}

// The clock is asked again and again, since a timer stands still while the machine sleeps.
async function watchCache($) {
  const expiresAt = (await $.session.usage()).promptCache?.expiresAt;
  if (!expiresAt || expiresAt === warnedOf || expiresAt > (await $.clock.now())) return;
  if ((await $.session.info()).state?.status === "busy") return;
  warnedOf = expiresAt;
  await warnOfColdCache($);
}

async function warnOfColdCache($) {
  const answer = await run($, { occasion: "cold-cache" }).catch(() => undefined);
  if (answer?.say) $.ui.log(answer.say);
}
