#!/usr/bin/env node
import { requireNode } from "./require-node.js";

requireNode();
void import("../cli/main.js");
