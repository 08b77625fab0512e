"""Ways to break a worker's driver, which show that the checker notices."""


def no_recovery(driver):
    """Neither supervisors nor other workers find the claims of the dead."""
    driver.abandoned = lambda tokens=None: []


def no_fencing(driver):
    """The follow-ups of a claim that was recovered are stored all the same."""
    exchange = driver.exchange

    def unfenced(queue, settlements, want=None):
        reply = exchange(queue, settlements, want)
        late = [v for each in settlements if each.token in reply.lost for v in each.verdicts]
        if follow_ups := [entry for verdict in late for entry in verdict.follow_ups]:
            driver.put(follow_ups)
        return reply

    driver.exchange = unfenced


def no_renewal(driver):
    """Live workers' leases run out under their long handlers."""
    driver.renew = lambda tokens, lease: []
