"""A beanstalkd server."""

from tests.support.servers.base import HOST, Server


class BeanstalkdServer(Server):
    """beanstalkd, with extra arguments. With `durable` it syncs every write to its log."""

    programs = ("beanstalkd",)
    scheme = "beanstalkd"
    greeting = "bind"

    def __init__(self, *arguments, durable=False):
        super().__init__()
        self._arguments = [*(["-b", self.folder, "-f0"] if durable else []), *arguments]

    def arguments(self):
        return ["-V", "-l", HOST, "-p", self.port, *self._arguments]
