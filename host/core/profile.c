#include "core/profile.h"

#include <stddef.h>

const char *const profile_names[] = {"node", "node10", "browser", NULL};

#define NODE_V1                                                                                    \
    .name = PROFILE_NODE, .least_delay = 1, .groups_timers = true, .has_node_queues = true,        \
    .timers_end_turn = true, .fixes_rejections = true, .stops_on_error = true,                     \
    .stops_on_rejection = true
#define NODE10_V1                                                                                  \
    .name = PROFILE_NODE10, .least_delay = 1, .groups_timers = true, .batches = true,              \
    .has_node_queues = true, .await_wraps = true, .splits_file_calls = true,                       \
    .stops_on_error = true
#define BROWSER_V1                                                                                 \
    .name = PROFILE_BROWSER, .clamps_nested = true, .rearms_first = true,                          \
    .spares_immediates = true, .try_unwraps = true, .rejections_wait = true

// A new rule goes here, and never into the three rows above: stored keys depend on those.
static const Profile profiles[PROFILE_COUNT] = {
    {NODE_V1, .errors_cut = true},
    {NODE10_V1, .errors_cut = true, .errors_end_intervals = true},
    {BROWSER_V1, .keeps_grid = true, .queues_late = true},
};

static const Profile profiles_v1[PROFILE_COUNT] = {
    {NODE_V1, .is_v1 = true, .splits_file_calls = true},
    {NODE10_V1, .is_v1 = true},
    {BROWSER_V1, .is_v1 = true, .splits_file_calls = true},
};

const Profile *profile_get(ProfileName name) { return &profiles[name]; }
const Profile *profile_get_v1(ProfileName name) { return &profiles_v1[name]; }

const Profile *profile_like(const Profile *model, ProfileName name) {
    return model->is_v1 ? profile_get_v1(name) : profile_get(name);
}
