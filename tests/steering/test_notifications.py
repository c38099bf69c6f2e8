"""Notifications, against an HTTP server, a command and a sendmail that the tests set up themselves."""

import email
import email.policy
import json
import subprocess
import sys

import pytest

from bench import until

TOKEN = "T0ps3cretHook"
NAME = "<!channel> @everyone ``` $(touch pwned) =?utf-8?q?=0ABcc:_eve?= żółć\nBcc: eve"

# The path's last word may be a status. With /scratch/only, it serves that address alone.
SERVER = """import http.server, json, os, sys
folder = sys.argv[2]
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body, last = self.rfile.read(int(self.headers["Content-Length"])), self.path.rpartition("/")[2]
        code = int(last) if last.isdecimal() else 204
        if os.path.exists(folder + "/only") and open(folder + "/only").read() != self.client_address[0]:
            code = 502
        with open(folder + "/posts", "a") as file:
            file.write(json.dumps({"code": code, "headers": dict(self.headers), "body": json.loads(body)}) + "\\n")
        self.send_response(code)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
    def log_message(self, *_):
        pass
server = http.server.HTTPServer((sys.argv[1], 0), Handler)
open(folder + "/port", "w").write("%d\\n" % server.server_port)
server.serve_forever()
"""

TRAIN = """#!/bin/bash
./job.sh; n=${1#--n=}
[[ " $BAD " != *" $n "* || -e $SCRATCH/mended ]] || { echo "ModuleNotFoundError: No module named 'timm'"; exit 1; }
echo accuracy=$((n == 4 ? 99 : n))
"""
GRID = "method: grid\ncommand: [./train.sh, '${args}']\nmetric: {name: accuracy, goal: maximize}\nparameters: {n: %s}"


def lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@pytest.fixture
def serve():
    """Start the server, and make it the user's address."""
    own = []

    def start(user, **more):
        user.write("train.sh", TRAIN, 0o755)
        user.write("s.yaml", GRID % "{min: 1, max: 6}")
        (user.scratch / "server.py").write_text(SERVER)
        place = user.lab["gpu1"].address if user.lab else "127.0.0.1"
        if user.lab:
            user.lab["gpu1"].spawn(f"exec python3 /scratch/server.py {place} /scratch", user="bob")
        else:
            own.append(subprocess.Popen([sys.executable, user.scratch / "server.py", place, user.scratch]))
        [port] = until(lambda: lines(user.scratch / "port"))
        user.url = f"http://{place}:{port}/hooks/{TOKEN}"
        user.posts = lambda: lines(user.scratch / "posts")
        user.told = lambda kind=None: [
            one["body"] for one in user.posts() if one["code"] == 204 and kind in (None, one["body"]["event"])
        ]
        user.configure(notify={"url": user.url, **more})

    yield start
    for process in own:
        process.kill()
        process.wait()


def until_quiet(user):
    """Then nothing more can come."""
    if user.lab:
        until(lambda: not [one for host in user.lab for one in host.processes() if "cthost.entry" in one.cmdline])
    else:
        until(lambda: not any(user.daemons(f"ct-{name}") for name in ("guard", "dispatcher", "notifier")))


def test_a_stall_is_told_while_the_job_runs(local, serve):
    serve(local)
    job_id = local.hold("--notify", "--stall", "2s")
    [told] = until(local.told)
    assert (told["event"], told["job"], told["is_ended"]) == ("stalled", job_id, False)
    assert "no progress for 2 s" in told["message"] and local.job(job_id)["state"] == "running"


def test_all_three_channels_get_each_event_once_and_the_name_stays_text(site, serve):
    sendmail = site.scratch / "sendmail"
    sendmail.write_text('#!/bin/bash\necho "$@" > "$SCRATCH/arguments"; cat > "$SCRATCH/mail.$$"')
    sendmail.chmod(0o755)
    serve(site, command='cat >> "$SCRATCH/piped"', email="ada@example.org")
    site.settings["commands"]["all"]["sendmail"] = f"{site.scratch_on_host}/sendmail"
    site.configure()
    sweep = site.ct("sweep", "s.yaml", "--notify", "-n", NAME, "--env", "BAD=2 5", "-r", "1").stdout.strip()
    until(lambda: site.told("ended"))
    until_quiet(site)
    failed, ended = site.told()
    why = site.json("why", f"{sweep}.2")
    assert (failed["event"], failed["job"], failed["cause"]) == ("failed", f"{sweep}.2", "missing-module")
    assert failed["fix"] == why["fix"] and why["summary"] in failed["message"]
    assert (ended["id"], ended["name"], ended["host"], ended["partial"]) == (sweep, NAME, site.name, False)
    assert ended["best"] == {"id": f"{sweep}.4", "metric": "accuracy", "value": 99, "params": {"n": 4}}
    assert "4 succeeded, 2 failed" in ended["title"] and lines(site.scratch / "piped") == [failed, ended]
    # Slack, Discord and ntfy.
    assert "&lt;!channel&gt;" in ended["text"] and "<" not in ended["text"] and ended["mrkdwn"] is False
    assert ended["content"].count("```") == 2 and ended["allowed_mentions"] == {"parse": []}
    headers = site.posts()[0]["headers"]
    assert (headers["X-Template"], headers["X-Message"], headers["User-Agent"]) == (
        "yes",
        "{{.message}}",
        "clustertool",
    )
    mails = [
        email.message_from_bytes(one.read_bytes(), policy=email.policy.default) for one in site.scratch.glob("mail.*")
    ]
    assert sorted(one["Subject"] for one in mails) == sorted("ct: " + one["title"] for one in (failed, ended))
    assert {(one["To"], one["Bcc"]) for one in mails} == {("ada@example.org", None)}
    assert ended["message"] + "\n" in [one.get_content() for one in mails]
    assert (site.scratch / "arguments").read_text() == "-t -i\n" and not list(site.host_home.rglob("pwned"))

    (site.scratch / "mended").touch()
    site.ct("retry", sweep)
    until(lambda: len(site.told()) == 3)
    site.ct("extend", sweep, "--grid", "n=7")
    until(lambda: len(site.told()) == 4)
    until_quiet(site)
    assert [one["counts"]["succeeded"] for one in site.told()[2:]] == [6, 7]


def test_work_that_is_stopped_or_fails_for_its_parent_ends_too(local, serve):
    serve(local, always=True)
    parent = local.hold()
    child, waiting = local.submit("--after", parent, "true"), local.submit("--after", parent, "true")
    local.ct("stop", waiting)
    until(local.told)
    local.ct("stop", parent)
    until(lambda: len(local.told()) == 4)
    ends = {one["id"]: one["title"].rpartition(": ")[2] for one in local.told("ended")}
    assert ends == {parent: "stopped", waiting: "stopped", child: "failed"}
    assert f"{parent}, which it waited for" in local.told("failed")[0]["summary"]


def test_a_host_that_is_held_back_says_so(local, serve):
    serve(local)
    local.configure(prepare="exit 3")
    sweep = local.sweep(3, "--notify")
    [held] = until(lambda: local.told("held"))
    assert (held["id"], held["host"]) == (sweep, "localhost") and f"`ct retry {sweep}` releases" in held["message"]


def test_a_hung_or_refused_notification_holds_no_job_up_and_shows_in_ps(local, serve):
    serve(local)
    local.gpus.reset(1)
    hang = 'touch "$SCRATCH/hangs"; until [ -e "$SCRATCH/go" ]; do sleep 0.1; done'
    local.configure(notify={"url": local.url + "/301", "command": hang})
    job = local.submit("--notify", "true")
    until((local.scratch / "hangs").exists)
    local.run("true")
    said = local.ct("-d", "ps", "--json", job)
    assert '"ended" event has not gone out by notify.url: the server answered 301' in said.stderr
    assert TOKEN not in said.stdout + said.stderr
    [notifier] = local.daemons("ct-notifier")
    assert TOKEN.encode() not in (local.proc(notifier) / "cmdline").read_bytes()
    local.kill(notifier)
    local.release()


def test_the_address_stays_secret_and_rerun_keeps_notifying(local, serve):
    serve(local)
    config = local.write("cluster.json", json.dumps({"notify": {"url": local.url}}))
    job = local.submit("--notify", "--wait", "--env", f"COPY={local.url}", "ls; true").split()[0]
    assert "cluster.json" not in local.ct("logs", job).stdout
    again = local.ct("rerun", job, "--wait", "--env", "COPY=other").stdout.split()[0]
    until(lambda: [one["id"] for one in local.told()] == [job, again])
    local.ct("fetch", job, "got")
    said = [local.ct(*words, code=None) for words in (["-d", "diff", job, again], ["--json", "diff", job, again])]
    texts = [one.stdout + one.stderr for one in said]
    texts += [path.read_text() for path in (local.project / "got").rglob("*") if path.is_file()]
    assert "COPY" in texts[0] and not any(TOKEN in text for text in texts)

    local.configure(notify={"command": "exit 4"})
    checked = local.ct("doctor", "--notify", code=1).stdout
    assert f"{config} holds a secret" in checked and TOKEN not in checked
    assert "sent a test by notify.url" in checked and "notify.command: the command had exit code 4" in checked
    assert local.told("test")[0]["host"] == "localhost"


@pytest.mark.parametrize("words", [["submit", "--notify", "true"], ["doctor", "--notify"]])
def test_notify_with_no_address_is_refused(local, words):
    local.configure(notify={"url": ""})
    assert 'nowhere to send to. Add "notify"' in local.ct(*words, code=2).stderr and not list(
        local.state.glob("batches/*")
    )


def test_hosts_that_talk_tell_of_one_end_and_one_failure(alice, serve):
    serve(alice)
    sweep = alice.ct("sweep", "s.yaml", "--notify", "--env", "BAD=1 3 6").stdout.strip()
    alice.lab.kill_laptop()
    until(lambda: alice.told("ended"))
    until_quiet(alice)
    assert sorted(one["event"] for one in alice.told()) == ["ended", "failed"]
    [ended] = alice.told("ended")
    assert (ended["counts"]["failed"], ended["best"]["params"], ended["partial"]) == (3, {"n": 4}, False)
    assert alice.told("failed")[0]["cause"] == "missing-module"
    alice.ct("retry", f"{sweep}.6")
    alice.lab.kill_laptop()
    until(lambda: len(alice.told("ended")) == 2)
    until_quiet(alice)
    assert [one["title"] for one in alice.told()][4:] == [], [one["message"] for one in alice.told()]
    assert alice.told("failed")[1]["job"] == f"{sweep}.6"


def test_hosts_that_cannot_talk_tell_of_their_shares_even_after_a_restart(alice, serve):
    serve(alice)
    alice.configure(hosts=["gpu2", "gpu3"], peers=False, prefix_command={"gpu3": "export HOLD=never"})
    alice.sweep(4, "--notify")
    alice.started(4)
    alice.lab["gpu3"].restart()
    alice.ct("ps")
    until(lambda: len(alice.told("ended")) == 2)
    ends = {one["host"]: one for one in alice.told("ended")}
    assert (ends["gpu2"]["counts"]["succeeded"], ends["gpu3"]["counts"]["lost"]) == (2, 2)
    assert all(one["partial"] and f"This is of {one['host']} alone" in one["text"] for one in alice.told())
    assert [one["cause"] for one in alice.told("failed")] == ["node-failure"]


def test_slurms_nodes_send_and_the_login_node_makes_up_for_one_with_no_way_out(user, serve):
    serve(user)
    user.write("s.yaml", GRID % "{values: [3, 4]}")
    user.ct("sweep", "s.yaml", "-s", "--notify")
    [ended] = until(lambda: user.told("ended"))
    assert ended["best"]["value"] == 99
    (user.scratch / "only").write_text(user.lab["login"].address)
    job = user.submit("-s", "--notify", "true")
    until(lambda: len(user.posts()) == 2 and not user.queue())
    until(lambda: user.ct("ps", "-s") and len(user.told()) == 2)
    assert [(one["code"], one["body"]["id"]) for one in user.posts()[1:]] == [(502, job), (204, job)]
