export type Term = [field: string, operator: "=" | "!=" | ">=", value: string];

/** A list filter that holds when every term does, or with `OR` when any does. Values are quoted, so that they stay text. */
export function filterOf(terms: Term[], joiner: "AND" | "OR" = "AND"): string {
  return terms.map(([field, operator, value]) => `(${field} ${operator} ${JSON.stringify(value)})`).join(` ${joiner} `);
}
