/** For a child whose environment is given in full. Under `scripts/test` it then need not compile the sources again. */
export const COMPILE_CACHE = { NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE };
