// Installs the arguments and /boks/input/package.json into the work directory.
const fs = require("fs");
const { spawnSync } = require("child_process");

const read = (path) => (fs.existsSync(path) ? JSON.parse(fs.readFileSync(path, "utf8")) : undefined);
const npm = (...words) => {
  const { error, status } = spawnSync("npm", words, { stdio: "inherit" });
  if (status !== 0) process.exit(error && error.code === "ENOENT" ? 86 : 1);
};

const recorded = read("/boks/input/recorded");
const names = recorded ? [] : process.argv.slice(1);
const { manifest, lock } = recorded || {
  manifest: read("/boks/input/package.json") || {},
  lock: read("/boks/input/package-lock.json"),
};
fs.writeFileSync("package.json", JSON.stringify(manifest));
if (lock) {
  fs.writeFileSync("package-lock.json", JSON.stringify(lock));
  npm("ci");
}
if (!lock || names.length > 0) npm("install", "--", ...names);

fs.mkdirSync("node_modules", { recursive: true });
const versions = { manifest: read("package.json"), lock: read("package-lock.json") };
fs.writeFileSync("versions", JSON.stringify(versions));
