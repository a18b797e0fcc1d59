import "./heap.ts";
import { type HttpFunction, http } from "@google-cloud/functions-framework";
import { type FunctionName, handlerFor } from "./handlers.ts";

function define(name: FunctionName): HttpFunction {
  const handler = handlerFor(name, process.env);
  http(name, handler);
  return handler;
}

export const create = define("create");
export const register = define("register");
export const interrupt = define("interrupt");
const remove = define("delete");
export { remove as delete };
export const slurmsync = define("slurmsync");
