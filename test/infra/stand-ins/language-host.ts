/** conda-forge's engine comes without the Node language host. Like that one, this starts the SDK's own runner. */
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { Server, ServerCredentials } from "@grpc/grpc-js";

const require = createRequire(import.meta.url);
const { LanguageRuntimeService } = require("@pulumi/pulumi/proto/language_grpc_pb.js");
const { GetRequiredPluginsResponse, RunResponse } = require("@pulumi/pulumi/proto/language_pb.js");
const { PluginInfo } = require("@pulumi/pulumi/proto/plugin_pb.js");

/** The runner's status after it has reported an error itself. */
const ALREADY_REPORTED = 32;

function run({ request }, reply) {
  const info = request.getInfo();
  const flags = {
    monitor: request.getMonitorAddress(),
    engine: process.argv.at(-1),
    project: request.getProject(),
    stack: request.getStack(),
    pwd: request.getPwd(),
    "root-directory": info.getRootDirectory(),
  };
  const args = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, value]);
  if (request.getDryrun()) args.push("--dry-run");
  const env = {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_NODEJS_TYPESCRIPT: String(info.getOptions().toJavaScript().typescript ?? true),
  };
  const argv = [require.resolve("@pulumi/pulumi/cmd/run/index.js"), ...args, info.getEntryPoint()];
  spawn(process.execPath, argv, { env, stdio: "inherit" }).on("exit", (status) => {
    const response = new RunResponse().setBail(status === ALREADY_REPORTED);
    reply(null, status === 0 || status === ALREADY_REPORTED ? response : response.setError(`status ${status}`));
  });
}

const server = new Server();
server.addService(LanguageRuntimeService, {
  getPluginInfo: (_call, reply) => reply(null, new PluginInfo()),
  getRequiredPlugins: (_call, reply) => reply(null, new GetRequiredPluginsResponse()),
  run,
});
server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(port);
});
