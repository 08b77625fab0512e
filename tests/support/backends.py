"""The backends that every shared test runs on."""

from dataclasses import dataclass
from uuid import uuid4

from tests.support.servers import Server
from workline.drivers import open_driver, open_shards
from workline.errors import Unsupported, UsageError


@dataclass(frozen=True)
class Kind:
    """A kind of backend."""

    name: str
    #: Its URL, where `{folder}` is the test's own. With a server, this one is never connected to.
    url: str
    #: Called with `durable=` or nothing, it gives a server that has yet to be started.
    server: type[Server] | None = None
    #: Whether other processes can reach it.
    shared: bool = True
    #: Whether a test may have a server of its own, to kill, freeze or put behind a proxy.
    private: bool = True
    #: If there are any, it runs only the tests whose id holds one of these.
    only: tuple[str, ...] = ()
    #: The names of the tests that can't hold on it.
    but: frozenset[str] = frozenset()

    def runs(self, test):
        """Whether a test function, as pytest has collected it, is for this kind."""
        chosen = not self.only or any(part in test.nodeid for part in self.only)
        return chosen and test.name not in self.but

    def supports(self, *features):
        """Whether its driver's `require` accepts all of these."""
        try:
            driver = _open(self.url.format(folder="."), "workline")
            for feature in features:
                driver.require(feature)
        except UsageError as error:
            # A driver that can't be built fails its own tests, not the collection of everyone's.
            return not isinstance(error, Unsupported)
        return True

    def backend(self, folder, server=None):
        """A fresh namespace, on `server` if this kind has one."""
        url = server.url if server else self.url.format(folder=folder)
        return Backend(self, url, fresh_namespace(), server)


def _open(url, namespace):
    urls = url.split()
    return open_shards(urls, namespace) if len(urls) > 1 else open_driver(url, namespace)


def fresh_namespace():
    """A namespace that nothing has used."""
    return f"t{uuid4().hex[:12]}"


@dataclass(frozen=True)
class Backend:
    """Where one test keeps its messages."""

    kind: Kind
    url: str
    namespace: str
    server: Server | None = None

    @property
    def name(self):
        """The name of its kind."""
        return self.kind.name

    @property
    def env(self):
        """The variables that point a subprocess at it."""
        return {"WORKLINE_URL": self.url, "WORKLINE_NAMESPACE": self.namespace}

    def driver(self):
        """A new driver, for the caller to close."""
        return _open(self.url, self.namespace)

    def app(self, **options):
        """A new `App` with these options."""
        from workline import App

        return App(self.url.split(), namespace=self.namespace, **options)
