/**
 * Generates the job_submit.lua that gives a TPU job whole slices, and holds the jobs of full budgets. The slice sizes are
 * written into it, so that a submit starts no process.
 */
import type { Config } from "../config/types.ts";
import { InputError } from "../machines/failure.ts";
import { VM_COUNT, vmCount } from "../machines/vm-count.ts";
import { BUDGET_RULES } from "./budget-rules.ts";

/** Slurm looks for this name beside slurm.conf, and for no other. */
export const JOB_SUBMIT_FILE = "job_submit.lua";
const SITE_FILE = "job_submit_site.lua";
const HEADER = "-- Written by slurmburst from its configuration. Changes made here are lost.";

/** For Lua 5.1 and later. */
const RULES = `local DIFFERENT = ${VM_COUNT.nodesetsDiffer}

-- A site's own rules run first, so that a partition which they choose counts.
local site_path = debug.getinfo(1, "S").source:sub(2):gsub("[^/]*$", "") .. "${SITE_FILE}"
local site_file = io.open(site_path)
slurm_job_submit, slurm_job_modify = nil, nil
if site_file then
  site_file:close()
  dofile(site_path)
end
local function accept() return slurm.SUCCESS end
local site_submit, site_modify = slurm_job_submit or accept, slurm_job_modify or accept

local function given(number, unset)
  if number and number ~= 0 and number ~= (unset or slurm.NO_VAL) then return number end
end

local function refuse(format, ...)
  slurm.log_user(format, ...)
  return slurm.ERROR
end

local function default_partition(partitions)
  for name, partition in pairs(partitions) do
    if partition.flag_default == 1 then return name end
  end
  return ""
end

local function slice_size(names)
  local found
  for name in names:gmatch("[^,]+") do
    local size = VMS_PER_SLICE[name] or 1
    if found and size ~= found then return DIFFERENT end
    found = size
  end
  return found or 1
end

function slurm_job_submit(job, partitions, uid)
  local verdict = site_submit(job, partitions, uid)
  if verdict ~= slurm.SUCCESS then return verdict end
  local names = job.partition or default_partition(partitions)
  local size = slice_size(names)
  if size == 1 then return slurm.SUCCESS end
  if size == DIFFERENT then
    return refuse("The TPU slices of %s differ in size. Submit to a partition that has one size.", names)
  end
  local asked = given(job.min_nodes) or 1
  -- With --nodelist, Slurm's commands have already counted nodes.
  local nodes = job.req_nodes and math.ceil(asked / size) * size or asked * size
  local tasks, per_node = given(job.num_tasks), given(job.ntasks_per_node, slurm.NO_VAL16)
  if per_node and nodes ~= asked and not job.script then
    -- srun has worked out its tasks from its own -N, and slurmctld 22.05 dies on a step with fewer tasks than nodes.
    return refuse("On TPU slices, only sbatch takes --ntasks-per-node. Write --ntasks=%d instead.", nodes * per_node)
  elseif per_node and nodes ~= asked and (not tasks or tasks == asked * per_node) then
    job.num_tasks = nodes * per_node
    -- sbatch has put its own count here, for the srun in the script.
    for _, name in ipairs({"SLURM_NTASKS", "SLURM_NPROCS"}) do
      job.environment[name] = string.format("%d", nodes * per_node)
    end
  elseif tasks and tasks < nodes then
    return refuse("These TPU slices have %d nodes. Ask for at least as many tasks, or leave --ntasks out.", nodes)
  end
  -- A range could end inside a slice.
  job.min_nodes, job.max_nodes = nodes, nodes
  return slurm.SUCCESS
end

function slurm_job_modify(change, job, partitions, uid)
  local verdict = site_modify(change, job, partitions, uid)
  if verdict ~= slurm.SUCCESS then return verdict end
  local size = slice_size(job.partition or "")
  if change.partition and slice_size(change.partition) ~= size then
    return refuse("The TPU slices of %s have another size. Submit the job there anew.", change.partition)
  end
  if size > 1 and (given(change.min_nodes) or 0) % size ~= 0 then
    return refuse("A TPU slice here has %d nodes. Set NumNodes to a multiple of that.", size)
  end
  return slurm.SUCCESS
end
`;

export function hasTpus(config: Config): boolean {
  return Object.values(config.nodeset).some(({ tpu }) => tpu);
}

export function needsJobSubmit(config: Config): boolean {
  return hasTpus(config) || config.budgets !== undefined;
}

export function jobSubmitScript(config: Config): string {
  const rows = Object.keys(config.partitions).flatMap((name) => {
    const count = vmCount(config, [name]);
    return count === VM_COUNT.noTpus ? [] : [`  ["${name}"] = ${count},`];
  });
  return [HEADER, "local VMS_PER_SLICE = {", ...rows, "}", RULES, ...(config.budgets ? [BUDGET_RULES] : [])].join("\n");
}

/** Unlike the other generated files, this one has a name that a site may be using. `found` is what the folder holds. */
export function refuseForeignScript(name: string, found: string | undefined): void {
  if (name !== JOB_SUBMIT_FILE || found === undefined || found.startsWith(HEADER)) return;
  throw new InputError(
    `TPUs and budgets need ${JOB_SUBMIT_FILE}, and slurmburst did not write the one that is there. Rename it to ${SITE_FILE}, which then runs first; or remove it, if it is slurm-gcp's.`,
  );
}
