#include "core/profile.h"

static const Profile profiles[PROFILE_COUNT] = {
    [PROFILE_NODE] = {.name = PROFILE_NODE,
                      .least_delay = 1,
                      .groups_timers = true,
                      .has_node_queues = true,
                      .timers_end_turn = true,
                      .fixes_rejections = true,
                      .stops_on_error = true,
                      .stops_on_rejection = true},
    [PROFILE_NODE10] = {.name = PROFILE_NODE10,
                        .least_delay = 1,
                        .groups_timers = true,
                        .batches = true,
                        .has_node_queues = true,
                        .await_wraps = true,
                        .stops_on_error = true},
    [PROFILE_BROWSER] = {.name = PROFILE_BROWSER,
                         .clamps_nested = true,
                         .rearms_first = true,
                         .spares_immediates = true,
                         .try_unwraps = true,
                         .rejections_wait = true},
};

const Profile *profile_get(ProfileName name) { return &profiles[name]; }
