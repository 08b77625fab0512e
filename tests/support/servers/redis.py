"""Redis and Valkey servers."""

from tests.support.servers.base import HOST, Server, find_program


class RedisServer(Server):
    """Redis or Valkey, with extra lines of redis.conf: `RedisServer("maxmemory 4mb")`.

    With `durable` it syncs every write to its append-only file. With `tls` or `unix`, `url` leads
    to that kind of socket. The URL carries no password, whatever the extra lines set.
    """

    programs = ("redis-server", "valkey-server")
    scheme = "redis"
    greeting = "eady to accept connections"

    def __init__(self, *config, durable=False, tls=False, unix=False):
        super().__init__()
        self.certificate = self.folder / "certificate.pem" if tls else None
        self.socket = self.folder / "redis.sock" if unix else None
        lines = [f"bind {HOST}", f"port {self.port}", 'save ""']
        if durable:
            lines += ["appendonly yes", "appendfsync always"]
        if unix:
            lines += [f"unixsocket {self.socket}"]
        if tls:
            self._make_certificate()
            lines += ["port 0", f"tls-port {self.port}", "tls-auth-clients no"]
            lines += [f"tls-cert-file {self.certificate}", "tls-key-file key.pem"]
        (self.folder / "redis.conf").write_text("\n".join([*lines, *config, ""]))

    @property
    def url(self):
        if self.socket:
            return f"unix://{self.socket}"
        if self.certificate:
            return f"rediss://{HOST}:{self.port}?ssl_ca_certs={self.certificate}"
        return super().url

    def arguments(self):
        return [self.folder / "redis.conf"]

    def _make_certificate(self):
        request = "req -x509 -nodes -days 2 -newkey rsa:2048 -keyout key.pem -subj /CN=localhost"
        names = f"subjectAltName=DNS:localhost,IP:{HOST}"
        self._run(
            find_program("openssl"), *request.split(), "-addext", names, "-out", self.certificate
        )
