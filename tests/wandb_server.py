"""A stand-in for W&B's server on loopback: it hands out grid cells, and keeps runs and their files.

As the real server does, it creates a cell's run when it hands the cell out, and never hands it out again, unless the
cell has a nested whole-number float: that is stored as an integer, so the grid search does not recognize the cell.
"""

import gzip
import itertools
import json
import re
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import yaml

ENTITY = {"id": "e", "name": "team"}


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sweeps, self.runs, self.files, self.views, self.unknown = {}, {}, {}, [], set()
        self.lock = threading.Lock()

    def answer(self, operation, variables):
        method = getattr(self, f"on_{operation}", None)
        if method is None:
            self.unknown.add(operation)
            return {"errors": [{"message": f"{operation} is not known here"}]}
        with self.lock:
            return {"data": method(variables)}

    def on_Viewer(self, _):
        user = {"id": "u", "entity": "team", "username": "team", "name": "team", "email": "", "flags": "{}"}
        return {"viewer": user | {"admin": False, "deletedAt": None, "teams": {"edges": []}, "apiKeys": {"edges": []}}}

    on_GetViewer = on_GetDefaultEntity = on_Viewer

    def on_UpsertSweep(self, variables):
        config, name = yaml.safe_load(variables["config"]), f"s{len(self.sweeps)}"
        choices = {key: given.get("values") or [given["value"]] for key, given in config["parameters"].items()}
        cells = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
        self.sweeps[name] = {"config": config, "cells": cells}
        project = {"id": "p", "name": variables["projectName"], "entity": ENTITY}
        return {"upsertSweep": {"sweep": {"name": name, "project": project}, "configValidationWarnings": []}}

    def on_SweepWithRuns(self, variables):
        config = yaml.safe_dump(self.sweeps[variables["sweep"]]["config"])
        return {"project": {"sweep": {"name": variables["sweep"], "config": config, "runs": {"edges": []}}}}

    def on_CreateAgent(self, variables):
        return {"createAgent": {"agent": {"id": variables["sweep"]}}}

    def on_GetSweep(self, variables):
        sweep = {"__typename": "Sweep", "id": "s", "name": variables["name"], "method": "grid", "state": "RUNNING"}
        sweep |= dict.fromkeys(("displayName", "description", "bestLoss", "updatedAt", "runCountExpected"))
        sweep |= {"createdAt": "2027-01-01T00:00:00", "runCount": 0}
        return {"project": {"sweep": sweep | {"config": yaml.safe_dump(self.sweeps[variables["name"]]["config"])}}}

    def hand_out_cell(self, sweep_name):
        cells = self.sweeps[sweep_name]["cells"]
        stored_cell = json.loads(json.dumps(cells[0]), parse_float=_parse_number)
        nested_keys = [key for key, value in stored_cell.items() if isinstance(value, dict | list)]
        if all(json.dumps(stored_cell[key]) == json.dumps(cells[0][key]) for key in nested_keys):
            cells.pop(0)
        name = f"{sweep_name}r{len(self.runs)}"
        config = json.dumps({key: {"value": value} for key, value in stored_cell.items()})
        self.runs[name] = {"name": name, "sweep": sweep_name, "state": "running", "config": config}
        self.runs[name] |= {"history": [], "summary": {}}
        return self.runs[name]

    def on_Heartbeat(self, variables):
        sweep = self.sweeps[variables["id"]]
        if json.loads(variables["runState"]):
            commands = []
        elif sweep["cells"]:
            run = self.hand_out_cell(variables["id"])
            arguments = json.loads(run["config"])
            commands = [
                {"type": "run", "run_id": run["name"], "program": sweep["config"]["program"], "args": arguments}
            ]
        else:
            commands = [{"type": "exit"}]
        return {"agentHeartbeat": {"agent": {"id": variables["id"]}, "commands": json.dumps(commands)}}

    def on_RunResumeStatus(self, variables):
        assert variables["name"] not in self.runs, "resuming a run is not implemented"
        return {"model": {"id": "p", "name": variables["project"], "entity": ENTITY, "bucket": None}}

    def on_UpsertBucket(self, variables):
        name = variables.get("name") or variables["id"]
        run = self.runs.setdefault(name, {"name": name, "state": "running", "history": [], "summary": {}})
        run |= {key: value for key, value in variables.items() if value is not None}
        project = {"id": "p", "name": run.get("project"), "entity": ENTITY}
        bucket = {"id": name, "name": name, "displayName": run.get("displayName"), "sweepName": run.get("sweep")}
        return {"upsertBucket": {"bucket": bucket | {"project": project}, "inserted": True}}

    def on_CreateRunFiles(self, variables):
        files = [
            {"name": name, "uploadUrl": f"{self.url}/store/{variables['run']}/{name}"} for name in variables["files"]
        ]
        return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}

    def on_Runs(self, variables):
        wanted = json.loads(variables["filters"])
        found = [run for run in self.runs.values() if all(_fits(run, key, rule) for key, rule in wanted.items())]
        keys = ("name", "state", "config")
        nodes = [{"id": run["name"], "projectId": "1", "sweepName": None, **{k: run[k] for k in keys}} for run in found]
        for node, run in zip(nodes, found, strict=True):
            node["heartbeatAt"] = run.get("heartbeatAt")
        return {"project": {"internalId": "1", "runCount": len(nodes), "runs": _page(nodes)}}

    def on_RunFiles(self, variables):
        nodes = []
        for name in variables["fileNames"]:
            path = f"/store/{variables['name']}/{name}"
            url = self.url + path
            nodes.append(
                {"id": name, "name": name, "url": url, "directUrl": url, "sizeBytes": len(self.files.get(path, b""))}
            )
        return {"project": {"internalId": "1", "run": {"fileCount": len(nodes), "files": _page(nodes)}}}

    def on_CreateArtifact(self, _):
        artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
        return {"createArtifact": {"artifact": artifact}}

    def on_UpsertView2(self, variables):
        self.views.append(variables)
        return {"upsertView": {"view": {"id": "v", "name": variables["name"]}, "inserted": True}}

    def stream(self, name, content):
        run = self.runs[name]
        run["heartbeatAt"] = datetime.now().isoformat()
        for file, part in content.get("files", {}).items():
            if file == "wandb-history.jsonl":
                run["history"] += map(json.loads, part["content"])
            elif file == "wandb-summary.json":
                run["summary"] = json.loads(part["content"][-1])
        if content.get("complete"):
            run["state"] = "failed" if content["exitcode"] else "finished"


def _parse_number(text):
    return int(float(text)) if float(text).is_integer() and abs(float(text)) < 1e21 else float(text)


def config_of(run):
    return {key: entry.get("value") for key, entry in json.loads(run.get("config", "{}")).items()}


def _fits(run, key, rule):
    value = config_of(run).get(key.removeprefix("config.")) if key.startswith("config.") else run.get(key)
    return value in rule["$in"] if isinstance(rule, dict) else value == rule


def _page(nodes):
    return {
        "edges": [{"node": node, "cursor": "c"} for node in nodes],
        "pageInfo": {"endCursor": None, "hasNextPage": False},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = json.loads(self._body())
        if self.path.endswith("file_stream"):
            self.server.stream(self.path.split("/")[-2], content)
            reply = {"exitcode": None, "limits": {}}
        else:
            operation = re.search(r"(?:query|mutation)\s*(\w*)", content["query"])[1]
            reply = self.server.answer(operation, content.get("variables") or {})
        self._send(json.dumps(reply).encode())

    def do_PUT(self):
        self.server.files[unquote(self.path)] = self._body()
        self._send(b"")

    def do_GET(self):
        self._send(self.server.files.get(unquote(self.path), b""))

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _send(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
