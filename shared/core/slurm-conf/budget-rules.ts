/**
 * The part of job_submit.lua that serves budgets. Slurm gives a new job its nodes before the agent could see it, and
 * cannot tell a second hold from the first, so both are dealt with inside slurmctld.
 */
import type { FullBudget } from "../budgets/holds.ts";
import { MAX_COMMENT_BYTES, NOTE_OPENING } from "../budgets/note.ts";

/** Beside job_submit.lua, which reads it at each call. It is absent while no budget is full. */
export const FULL_BUDGETS_FILE = "slurmburst-full-budgets.tsv";

/** No field holds a tab or a line end, since a budget's name cannot. */
export function fullBudgetsText(full: FullBudget[]): string {
  return full.map(({ scope, name, untilMs, note }) => `${scope}\t${name}\t${untilMs / 1000}\t${note}\n`).join("");
}

/** Follows the other rules in the script, and runs after them. */
export const BUDGET_RULES = String.raw`local FULL_PATH = site_path:gsub("[^/]*$", "") .. "${FULL_BUDGETS_FILE}"
local OPENING = "${NOTE_OPENING}"
-- Slurm hands one request, as it was changed here, to each task of an array in turn. These two tell a comment that was
-- put into it for an earlier task: the start of the note that a release leaves, and the comment that a hold gave back.
local STILL, last_restored = OPENING .. "still held: ", nil
local earlier_submit, earlier_modify = slurm_job_submit, slurm_job_modify

-- The note of the first full budget over such a job. A line ends with its period, also if the agent is down.
local function budget_note(account, user, partitions)
  local file = io.open(FULL_PATH)
  if not file then return nil end
  local text = file:read("*a") or ""
  file:close()
  local own = {cluster = "", account = account and account:lower(), user = user}
  for scope, name, ends, note in text:gmatch("(%a+)\t([^\t]*)\t(%d+)\t([^\n]*)\n") do
    local covers = own[scope] == name
    if scope == "partition" then covers = ("," .. (partitions or "") .. ","):find("," .. name .. ",", 1, true) end
    if covers and os.time() < tonumber(ends) then return note end
  end
end

local function begins(text, opening) return text ~= nil and text:sub(1, #opening) == opening end

local function split(comment)
  if begins(comment, OPENING) and comment:find("]", 1, true) then return comment:match("^([^%]]*%]) ?(.*)$") end
  return nil, comment or ""
end

local function with_note(note, own)
  local comment = own == "" and note or note .. " " .. own
  if #comment <= ${MAX_COMMENT_BYTES} then return comment end
end

-- To Slurm, an empty comment from a script means no change.
local function without_note(own) return own == "" and " " or own end

local function deny(note)
  slurm.log_user("%s", note)
  return slurm.ESLURM_ACCESS_DENIED
end

function slurm_job_submit(job, partitions, uid)
  local verdict = earlier_submit(job, partitions, uid)
  -- Slurm lets nobody release a job of scrontab.
  if verdict ~= slurm.SUCCESS or job.cron_job then return verdict end
  local old, own = split(job.comment)
  if job.priority == 0 then
    -- A copied note must not make this hold pass for a budget's.
    if old then job.comment = own end
    return verdict
  end
  local account = job.account or job.default_account
  local note = budget_note(account, job.user_name, job.partition or default_partition(partitions))
  if note then
    job.priority = 0
    job.comment = with_note(note, own) or own
    slurm.log_user("%s", note)
  end
  return verdict
end

function slurm_job_modify(change, job, partitions, uid)
  local verdict = earlier_modify(change, job, partitions, uid)
  if verdict ~= slurm.SUCCESS then return verdict end
  local is_held, is_pending = job.priority == 0, job.job_state % 256 == 0
  local user = job.user_name or change.user_name
  local covering = budget_note(change.account or job.account, user, change.partition or job.partition)
  local full = is_pending and covering
  local note, own = split(job.comment)
  local asked_note, asked = split(change.comment)
  -- Under priority/basic, a new nice value ends any hold.
  if full and is_held and change.nice ~= slurm.NO_VAL then return deny(full) end
  -- These could start a job before the agent has held it.
  if full and not is_held and (change.account or change.partition or change.begin_time ~= 0) then return deny(full) end

  if change.priority == 0 then
    -- The agent writes the note and then holds the job, which may just have started. Any other hold is a person's.
    local is_persons = note and (is_held or not covering)
    if change.comment and change.comment ~= last_restored then
      change.comment = without_note(asked)
    elseif is_persons or change.comment then
      last_restored = without_note(is_persons and own or job.comment or "")
      change.comment = last_restored
    end
  elseif not is_held then
    return verdict
  elseif change.priority == slurm.INFINITE or begins(asked_note, STILL) then
    -- A release ends a person's hold, and leaves the budget's.
    local held_for = full or asked_note
    if not held_for then return verdict end
    local comment = with_note(begins(held_for, STILL) and held_for or STILL .. held_for:sub(#OPENING + 1), own)
    if note or not comment then return deny(held_for) end
    change.priority, change.comment = slurm.NO_VAL, comment
  elseif asked_note and not note then
    -- A person has held the job since the agent looked.
    change.comment = without_note(asked)
  elseif note and change.comment and not asked_note and (full or asked ~= own) then
    change.comment = with_note(note, asked) or asked
  end
  return verdict
end
`;
