# Installs the arguments and /boks/input/requirements.txt into PYTHONUSERBASE.
import glob
import importlib.util
import io
import os
import runpy
import site
import sys

if importlib.util.find_spec("pip") is None:
    sys.exit(86)
result = os.environ["PYTHONUSERBASE"]
arguments = ["install", "--no-warn-script-location", "--src", result + "/src"]
if site.ENABLE_USER_SITE:
    packages = site.getusersitepackages()
    arguments += ["--user"]
else:
    # This Python is a virtual environment's, which does not look in the user's folder.
    packages = result + "/site"
    arguments += ["--no-user", "--target", packages]
    os.symlink("site/bin", result + "/bin")
for option, name in ("-r", "requirements.txt"), ("-c", "recorded"):
    if os.path.exists("/boks/input/" + name):
        arguments += [option, "/boks/input/" + name]

sys.argv = ["pip"] + arguments + ["--"] + sys.argv[1:]
try:
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
except SystemExit as ending:
    if ending.code:
        sys.exit(1)

described = glob.glob(packages + "/*.dist-info/METADATA") + glob.glob(packages + "/*.egg-info/PKG-INFO")
with open(result + "/versions", "w") as versions:
    for path in sorted(described):
        with io.open(path, encoding="utf-8", errors="replace") as lines:
            fields = dict(reversed([line.strip().split(": ", 1) for line in lines if ": " in line.strip()]))
        versions.write("%s==%s\n" % (fields["Name"], fields["Version"]))
