import { InvalidArgumentError } from "commander";

/** Parses an option's value. `what` completes "Give …". */
export function numberIn(what: string, minimum: number, maximum: number, isFit = Number.isFinite) {
  return (text: string): number => {
    const value = text.trim() === "" ? Number.NaN : Number(text);
    if (isFit(value) && value >= minimum && value <= maximum) return value;
    throw new InvalidArgumentError(`Give ${what} from ${minimum} to ${maximum}.`);
  };
}
