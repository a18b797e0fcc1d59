import { deployStack } from "./stack.ts";

export default await deployStack();
