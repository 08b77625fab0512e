"""URLs, transports and logins."""

import os
import select
import traceback

import pytest

from tests.drivers.redis.work import drain, send
from tests.support.servers import HOST, free_port
from workline.drivers.redis import open_driver
from workline.errors import BackendError, Unavailable, UsageError

RIGHTS = "+@all -@dangerous +info"


def shown(caught):
    return "".join(traceback.format_exception(caught.value, limit=0))


@pytest.mark.parametrize("transport", ["tls", "unix"])
def test_messages_and_hints_pass_over(start, connect, transport):
    driver = connect(start(**{transport: True}).url)
    watch = driver.watch(["q"])
    large = b"x" * 2**20
    send(driver)
    send(driver, large)
    assert select.select(watch.descriptors(), [], [], 30)[0]
    assert set(watch.collect()) == {"q"}
    assert drain(driver) == [b"hello", large]
    watch.close()


def test_an_unknown_certificate_is_refused(start, connect):
    url = start(tls=True).url.partition("?")[0]
    with pytest.raises(BackendError, match="ssl_ca_certs") as caught:
        send(connect(url))
    assert not isinstance(caught.value, Unavailable)


def test_forgetting_tls_is_named(start, connect):
    with pytest.raises(Unavailable, match="rediss://"):
        send(connect(f"redis://{HOST}:{start(tls=True).port}"))


def test_the_url_picks_the_database(start, connect):
    server = start()
    send(connect(f"{server.url}/3"))
    assert drain(connect(server.url)) == []
    assert drain(connect(f"{server.url}/3")) == [b"hello"]


@pytest.mark.parametrize("channels", ["&shop:*", "resetchannels"])
def test_a_user_needs_only_its_namespace(start, connect, channels):
    server = start("user default off", f"user kim on >p@ss/word ~shop:* {channels} {RIGHTS}")
    driver = connect(f"redis://kim:p%40ss%2Fword@{HOST}:{server.port}")
    watch = driver.watch(["q"])
    send(driver)
    send(driver, b"again", id="a")
    assert drain(driver) == [b"hello", b"again"]
    assert set(watch.collect()) <= {"q"}
    assert bool(watch.descriptors()) == (channels == "&shop:*")
    watch.close()


@pytest.mark.parametrize("rights", [f"~other:* {RIGHTS}", "~* +@all -info", "~* +@all -hset"])
def test_missing_rights_are_named(start, connect, rights):
    server = start(f"user kim on >word {rights}")
    driver = connect(f"redis://kim:word@{HOST}:{server.port}")
    for _ in range(3):
        with pytest.raises(BackendError, match="Grant") as caught:
            send(driver)
        assert not isinstance(caught.value, Unavailable)


@pytest.mark.parametrize("login", ["", ":hunter2@", "nobody:hunter2@"])
def test_a_wrong_password_is_named_and_not_shown(start, connect, login):
    server = start("requirepass right")
    driver = connect(f"redis://{login}{HOST}:{server.port}")
    with pytest.raises(BackendError, match="password") as caught:
        send(driver)
    assert not isinstance(caught.value, Unavailable)
    assert "hunter2" not in shown(caught) + repr(driver)
    assert send(connect(f"redis://:right@{HOST}:{server.port}")) == {}


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2/x@127.0.0.1",
        "redis://:12/hunter2@127.0.0.1",
        "redis://:12#hunter2@127.0.0.1",
        "redis://:12?hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1/first",
        "redis://:hunter2@127.0.0.1?colour=red",
        "unix://",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(UsageError, match="not a valid Redis URL") as caught:
        open_driver(url, "shop")
    assert "hunter2" not in shown(caught)


def test_a_dead_server_is_only_noticed_at_the_first_call(connect):
    driver = connect(f"redis://:hunter2@{HOST}:{free_port()}")
    with pytest.raises(Unavailable, match="refused") as caught:
        send(driver)
    assert "hunter2" not in shown(caught)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_both_sides_of_a_fork_send_at_once(start, connect):
    driver = connect(start().url)
    send(driver, b"first")
    child = os.fork()
    try:
        for number in range(200):
            send(driver, b"%d %d" % (bool(child), number))
        driver.close()
    finally:
        if not child:
            os._exit(0)
    os.waitpid(child, 0)
    expected = [b"%d %d" % (side, number) for side in (0, 1) for number in range(200)]
    assert sorted(drain(driver)) == sorted([b"first", *expected])
