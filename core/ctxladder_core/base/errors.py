"""The two ways in which a request fails, and every code of an error or a finding. Programs may rely on the codes."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    ErrorCode = Literal[
        "AMBIGUOUS", "AMBIGUOUS_REF", "BAD_OPTION", "BAD_REF", "BAD_SETTINGS", "DATABASE_DAMAGED", "DATABASE_LOCKED",
        "DUPLICATE_DECISION", "EMPTY", "INVALID_CAPSULE", "INVALID_INPUT", "INVALID_INVENTORY", "IO_FAILED",
        "MALFORMED_JSON", "NEEDS_CHOICE", "NEEDS_FORCE", "NOTHING_TO_EXPORT", "NOT_AN_EXPORT", "NOT_A_SESSION",
        "NOT_FOUND", "NOT_INSTALLED", "NOT_READY", "NO_CONVERSATION", "OTHER_PROJECT", "OUTPUT_EXISTS", "OUT_OF_MEMORY",
        "PERMISSIONS_WIDER", "PLAN_REJECTED", "PROJECT_MISSING", "PROVIDER_CHANGED", "SCHEMA_VIOLATION", "SESSION_BUSY",
        "SOURCE_CHANGED", "SOURCE_TURN_REQUIRED", "STALE_INVENTORY", "STORE_BUSY", "STORE_DAMAGED", "STORE_REQUIRED",
        "TOO_LARGE", "UNFITTABLE", "UNKNOWN_EFFECT", "UNKNOWN_REF", "UNKNOWN_UNIT", "UNKNOWN_VERSION", "UNREADABLE",
        "UNRECOGNISED", "USAGE", "WRITE_FAILED",
    ]  # fmt: skip
    FindingCode = Literal[
        "ABANDONED_BRANCH", "BAD_CALL_ID", "BAD_CHARACTER", "BAD_IMAGE", "BAD_LINE", "BAD_TOOL_NAME", "BROKEN_CHAIN",
        "CALL_WITHOUT_RESULT", "COMPACTS_FIRST", "DIVERGED", "DOCUMENT_LEFT_OUT", "DUPLICATE_RECORD",
        "EARLIER_STORE_GONE", "EMPTY_TEXT", "FOLDER_UNUSABLE", "IMAGE_IN_ERROR", "LONG_INPUT", "LONG_RESULT",
        "MISSING_PARENT", "MISSING_SIDE_FILE", "NOT_ANNOUNCED", "NOT_CHOSEN", "NOT_RESTORED", "NOT_SEARCHED",
        "NO_HAND_OVER", "OLD_FORMAT", "OVERSIZED_IMAGE", "OVERSIZED_RESULT", "OVER_WINDOW", "PARENT_CYCLE",
        "PERMISSIONS_NARROWER", "PERMISSIONS_WIDER", "PIN_NOT_KEPT", "PROJECT_MISSING", "PROMPT_LEFT_BEHIND",
        "PROMPT_RECOVERED", "PROVIDER_CHANGED", "QUOTA_OUT", "REJECTED_SUMMARY", "REPEATED_CALL_ID", "REQUEST_FAILED",
        "REQUEST_REFUSED", "RESTORED", "RESULT_OUT_OF_ORDER", "RESULT_WITHOUT_CALL", "RULES_CUT", "RULES_UNREADABLE",
        "SECRETS_MASKED", "SESSION_OPEN", "SOURCE_CHANGED", "SPLICED_RECORDS", "STRIPPED_COMPACTION", "TOO_DEEP",
        "TORN_LINE", "TRUNCATED_ARCHIVE", "UNDONE_MESSAGES", "UNEXPECTED_FIELD", "UNKNOWN_BLOCK", "UNKNOWN_RECORD",
        "UNKNOWN_VERSION", "UNSIGNED_THINKING", "VERSION_ASSUMED", "WILL_CONTINUE", "WINDOW_ASSUMED", "WITHHELD",
        "ZERO_BYTES",
    ]  # fmt: skip
else:
    # A later release may add one, so programs and the schemas take any text.
    ErrorCode = FindingCode = str


class CtxladderError(Exception):
    """Base of every error that ctxladder raises on purpose."""

    def __init__(self, code: ErrorCode, message: str, path: str | None = None) -> None:
        super().__init__(code, message, path)  # All of them, so that it can cross to another process.
        self.code = code
        self.message = message
        self.path = path
        """The JSON path of the field at fault, if there is one."""

    def __str__(self) -> str:
        return self.message


class InputError(CtxladderError):
    """A file or an argument cannot be used."""


class Refusal(CtxladderError):
    """The input is understood, and the answer is no."""
