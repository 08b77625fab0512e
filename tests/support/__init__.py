"""What tests share: real servers, a faulty network, subprocesses and waiting."""
