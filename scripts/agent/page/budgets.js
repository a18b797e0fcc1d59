import { byId, element } from "./elements.js";
import { show } from "./show.js";
import { clockTime, price } from "./text.js";

/** @import { Standing } from "./api" */

/** @type {Record<Standing["state"], string>} */
const WORDS = { full: "Full: new jobs are held until", warning: "Nearly full. It starts anew", ok: "It starts anew" };

/** @type {(budget: Standing) => HTMLElement} */
function row({ scope, name, period, limit, spent, state, untilMs }) {
  const filled = element("span", `spent ${state}`);
  filled.style.width = `${state === "full" ? 100 : (100 * spent) / limit}%`;
  const whose = element("b", "", `${scope} `, element("bdi", "", name));
  return element(
    "li",
    "",
    element("div", "line", whose, `${price(spent)} of ${price(limit)} for the ${period}`),
    element("div", "bar", filled),
    element("div", state === "full" ? "alarm" : "quiet", `${WORDS[state]} ${clockTime(untilMs, "short")}`),
  );
}

/** @type {(budgets: Standing[]) => void} */
export function showBudgets(budgets) {
  byId("budgets-panel").hidden = budgets.length === 0;
  const order = Object.keys(WORDS);
  show("budgets", budgets.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state)).map(row));
}
