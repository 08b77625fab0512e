from tests.support.backends import Kind
from tests.support.servers.redis_sets import RedisCluster, RedisShards

#: These take a cluster's queues to be in one place.
ACROSS_SLOTS = """
    test_a_move_keeps_the_group_together
    test_an_indexed_id_is_stored_once_in_the_whole_namespace
    test_the_driver_agrees_with_the_model
"""
#: These need one order for the whole queue, or a queue that is in one place.
ACROSS_SHARDS = """
    test_a_move_goes_to_the_end_and_keeps_history_delay_and_failure
    test_a_pause_stops_claims_on_its_queue_and_nothing_else
    test_a_put_in_another_process_is_hinted
    test_a_released_message_goes_ahead_of_newer_ones
    test_a_resent_verdict_on_part_of_a_claim_has_no_effect
    test_a_retry_goes_ahead_of_newer_messages_and_no_further
    test_a_retry_keeps_its_place_and_priority_and_gets_its_history
    test_a_scan_follows_lifo
    test_a_seq_is_never_used_again
    test_a_verdict_may_span_rows_and_gaps
    test_a_want_declares_only_where_nothing_is_declared
    test_batches_may_have_many_thousands_of_rows
    test_claims_of_any_size_split_runs
    test_data_and_history_are_opaque
    test_due_messages_count_as_ready_and_take_their_old_place
    test_higher_priority_comes_first
    test_lifo_takes_the_newest_of_the_highest_priority
    test_only_the_head_of_each_key_can_be_claimed
    test_pages_cover_a_state_once
    test_part_of_a_run_can_be_deleted_or_moved
    test_priority_and_lifo_choose_among_heads_only
    test_queues_and_namespaces_are_apart
    test_runs_and_singles_come_in_the_order_sent
    test_scan_and_find_agree_on_each_state
    test_the_last_ack_stores_the_gate_afresh
    test_the_newest_supersedes_one_that_is_not_claimed
"""

KINDS = [
    Kind(
        "cluster",
        "redis+cluster://127.0.0.1",
        RedisCluster,
        private=False,
        but=frozenset(ACROSS_SLOTS.split()),
    ),
    Kind(
        "shards",
        "redis://127.0.0.1/0 redis://127.0.0.1/1",
        RedisShards,
        private=False,
        only=("drivers/test_contract_",),
        but=frozenset(ACROSS_SHARDS.split()),
    ),
]
