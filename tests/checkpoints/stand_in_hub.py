"""As much of the Hub's HTTP API as the real client needs to push and pull, on loopback."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_stand_in"
COMMIT = "c" * 40


@dataclass
class Repository:
    private: bool = False
    files: dict = field(default_factory=dict)


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories = {}
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    @property
    def logged_in(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def reply(self, status, body=b"{}", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        name, _, inside = self.path[1:].partition("/resolve/")
        revision, _, file = inside.partition("/")
        repository = self.server.repositories.get(name)
        if repository is None:
            return self.reply(404, X_Error_Code="RepoNotFound")
        if repository.private and not self.logged_in:
            return self.reply(401, X_Error_Code="RepoNotFound")
        if revision not in ("main", "v1", COMMIT):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if file not in repository.files:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=COMMIT)
        content = repository.files[file]
        return self.reply(
            200, content, ETag=hashlib.sha256(content).hexdigest(), X_Repo_Commit=COMMIT
        )

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.logged_in:
            return self.reply(401)
        if self.path == "/api/validate-yaml":
            return self.reply(200)
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            private = asked.get("private") or asked.get("visibility") == "private"
            self.server.repositories.setdefault(name, Repository(private))
            return self.reply(200, {"url": f"{self.server.url}/{name}"})
        *_, owner, name, action, _ = self.path.split("/")
        if action == "preupload":
            answer = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply(200, {"files": [file | answer for file in json.loads(body)["files"]]})
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files = self.server.repositories[f"{owner}/{name}"].files
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        url = f"{self.server.url}/{owner}/{name}/commit/{COMMIT}"
        return self.reply(200, {"commitUrl": url, "commitOid": COMMIT})
