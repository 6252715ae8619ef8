// Installs the arguments and /boks/input/package.json into the work directory.
const fs = require("fs");

const beside = require("path").join(process.execPath, "../npm");
if (!fs.existsSync(beside)) process.exit(86);
const npm = fs.realpathSync(beside);

const read = (path) => (fs.existsSync(path) ? JSON.parse(fs.readFileSync(path, "utf8")) : undefined);
const recorded = read("/boks/input/recorded");
const names = recorded ? [] : process.argv.slice(1);
const { manifest, lock } = recorded || {
  manifest: read("/boks/input/package.json") || {},
  lock: read("/boks/input/package-lock.json"),
};
fs.writeFileSync("package.json", JSON.stringify(manifest));
if (lock) fs.writeFileSync("package-lock.json", JSON.stringify(lock));

process.on("exit", () => {
  fs.mkdirSync("node_modules", { recursive: true });
  const versions = { manifest: read("package.json"), lock: read("package-lock.json") };
  fs.writeFileSync("versions", JSON.stringify(versions));
});
// In this process, since starting another would add a fifth to a small install.
const command = lock && names.length === 0 ? ["ci"] : ["install", "--", ...names];
process.argv = [process.execPath, npm, ...command];
require("module").runMain(npm);
