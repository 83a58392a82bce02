// Pi runs every tool unasked. This extension holds a session to the limits that ctxladder wrote into it.
// A session that has none, such as a new one, asks before everything but reading the project.

import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

const [RUN, ASK, DENY] = [0, 1, 2];
const READING = ["find", "grep", "ls", "read"];
// The other systems open a file, and run a program, by its name in any case.
const FLAGS = process.platform === "linux" ? "s" : "is";
const EDITING = ["edit", "write"];
// Our two commands, with words that the shell leaves as they are, and at most a pipe to head or tail.
const OWN_COMMAND =
  /^ctxladder (recall|search --this-project)( +([\w.,:=\/@+-]+|'[^']*'|"[^"$`\\]*"))*( 2>&1)?( *\| *(head|tail)( -n)? -?\d+)? *$/;

export default function (pi) {
  pi.on("tool_call", async (call, context) => {
    const verdict = judge(call, limitsOf(context), context.cwd);
    if (verdict === DENY) return { block: true, reason: "The session's permissions deny this." };
    if (verdict === RUN) return undefined;
    if (!context.hasUI) return { block: true, reason: "This needs the person's approval, and nobody is there to ask." };
    const agreed = await context.ui.confirm(`Allow ${call.toolName}?`, shown(call.input));
    return agreed ? undefined : { block: true, reason: "The person declined." };
  });
}

function limitsOf(context) {
  const ours = context.sessionManager.getEntries().findLast((entry) => entry.type === "custom" && entry.data?.guard);
  return ours?.data.guard ?? { permissions: "ask", rules: [] };
}

function judge({ toolName, input }, { permissions, rules }, cwd) {
  const byRules = (reaches, ...texts) => {
    const fits = (rule) => reaches.includes(rule.reach) && texts.some((text) => new RegExp(rule.regex, FLAGS).test(text));
    return Math.max(RUN, ...rules.filter(fits).map((rule) => (rule.asks ? ASK : DENY)));
  };
  const usually = permissions === "unrestricted" ? RUN : ASK;
  if (toolName === "bash" && OWN_COMMAND.test(input.command)) return RUN;
  if (["bash", "powershell"].includes(toolName)) return Math.max(usually, byRules(["run"], input.command));
  if (![...READING, ...EDITING].includes(toolName)) return Math.max(usually, byRules(["mcp"], toolName));

  const named = located(input.path ?? ".", cwd);
  const path = real(named);
  const spellings = [named, path].map((each) => each.split(sep).join("/"));
  const inProject = `${path}${sep}`.startsWith(join(real(cwd), sep));
  if (READING.includes(toolName)) {
    // A search may come upon any file, and `find` and `ls` show only names.
    const mayMeetRule = toolName === "grep" && rules.some((rule) => rule.reach === "read");
    return Math.max(inProject ? RUN : usually, mayMeetRule ? ASK : RUN, byRules(["read"], ...spellings));
  }
  if (permissions === "read-only") return DENY;
  const isFree = permissions === "accept-edits" && inProject;
  return Math.max(isFree ? RUN : usually, byRules(["read", "edit"], ...spellings));
}

// The path that Pi's own tools make of an argument.
function located(argument, cwd) {
  const path = argument.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ").replace(/^@/, "");
  return resolve(cwd, path.startsWith("file://") ? fileURLToPath(path) : path.replace(/^~(?=$|\/)/, homedir()));
}

// Without links, also if its end does not exist yet.
function real(path) {
  try {
    return realpathSync(path);
  } catch {
    return dirname(path) === path ? path : join(real(dirname(path)), basename(path));
  }
}

function shown(input) {
  return (input.command ?? input.path ?? JSON.stringify(input)).replace(/[^\P{C}\n]/gu, "\uFFFD");
}
