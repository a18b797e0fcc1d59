/** The oldest Slurm that slurmburst runs with. Its files also suit later releases. */
export const OLDEST_RELEASE = "22.05";

/** Whether a version such as `24.11.5` is of this release or a later one. */
export function isAtLeast(version: string, release: string): boolean {
  return version.localeCompare(release, "en", { numeric: true }) >= 0;
}
