"""Serves the folder `site` on ports 80 and 443 under any name, runs sshd, and then the command."""

import functools
import http.server
import socket
import ssl
import subprocess
import sys
import threading
import time


class Site(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        answer = b"%d bytes" % len(body)
        self.send_response(200)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("../site.pem", "../site.key")
for port in 80, 443:
    handler = functools.partial(Site, directory="../site")
    server = http.server.ThreadingHTTPServer(("", port), handler)
    if port == 443:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()

sshd = subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", "../sshd_config"])
try:
    while sshd.poll() is None and socket.socket().connect_ex(("127.0.0.1", 22)):
        time.sleep(0.01)
    sys.exit(subprocess.call(sys.argv[1:]))
finally:
    sshd.kill()
