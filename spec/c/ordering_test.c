// Budgets and frame rates never change the order.
//
// Usage: ordering_test [CASE.lua ...]
// A case starts with lines such as "-- expect node: a | b", which say what it prints. Each is
// checked one job at a time and with seeded random budgets, on the virtual and the host clock.
#include "host.h"

#include <dirent.h>

enum { SEEDS = 4, MAX_STEPS = 100000 };

static unsigned next_random(unsigned *state) {
    *state = *state * 1103515245 + 12345;
    return *state >> 16;
}

// Seed 0 stands for one job at a time.
static lh_budget next_budget(unsigned seed, unsigned *random) {
    if (seed == 0) return (lh_budget){.jobs = 1};
    if (next_random(random) % 4 == 0)
        return (lh_budget){.ms = 0.001 * (1 + next_random(random) % 5)};
    return (lh_budget){.jobs = 1 + next_random(random) % 7};
}

static bool check_order(const char *path, lh_config config, unsigned seed, const char *want) {
    host *h = open_host(config);
    define(h, "print", log_from_lua);
    if (!CHECK(luaL_loadfile(h->L, path) == LUA_OK)) puts(lua_tostring(h->L, -1));
    lh_main(h->loop, h->L, 0);

    unsigned random = seed;
    lh_status status = LH_WAITING;
    for (int steps = 0; status != LH_IDLE && steps < MAX_STEPS; steps++) {
        // Frames of 1 to 41 ms, some of which come while the last one's work is unfinished.
        if (config.clock == LH_CLOCK_HOST &&
            (status == LH_WAITING || next_random(&random) % 8 == 0)) {
            lh_advance(h->loop, 1 + next_random(&random) % 4000 / 100.0);
            lh_frame(h->loop);
        }
        lh_budget budget = next_budget(seed, &random);
        status = lh_step(h->loop, &budget);
    }
    bool same = CHECK_TEXT(h->log, want) && CHECK_EQUAL(status, LH_IDLE);
    if (!same) printf("  on clock %d, with seed %u\n", config.clock, seed);
    h->log[0] = '\0';
    CLOSE(h);
    return same;
}

static void check_profile(const char *path, lh_profile profile, const char *want) {
    for (lh_clock clock = LH_CLOCK_VIRTUAL; clock <= LH_CLOCK_HOST; clock++) {
        lh_config config = {profile, clock, .on_error = log_error};
        for (unsigned seed = 0; seed <= SEEDS; seed++)
            if (!check_order(path, config, seed, want)) return;
    }
}

static void check_case(const char *path) {
    static const char *const profiles[] = {"node", "node10", "browser"};
    FILE *file = fopen(path, "r");
    if (!check(HERE, file, "cannot read %s", path)) {
        end_test(path);
        return;
    }
    char line[1 << 14], name[16], test[512];
    int length;
    while (fgets(line, sizeof line, file) &&
           sscanf(line, "-- expect %15[a-z0-9]: %n", name, &length) == 1) {
        line[strcspn(line, "\r\n")] = '\0';
        int profile = LH_PROFILE_BROWSER;
        while (profile >= 0 && strcmp(name, profiles[profile]) != 0) profile--;
        if (CHECK(profile >= 0)) check_profile(path, profile, line + length);
        snprintf(test, sizeof test, "%s (%s)", path, name);
        end_test(test);
    }
    fclose(file);
}

static void check_folder(const char *name) {
    DIR *folder = opendir(name);
    if (!folder) abort();
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char path[512];
        snprintf(path, sizeof path, "%s/%s", name, entry->d_name);
        if (strstr(entry->d_name, ".lua")) check_case(path);
    }
    closedir(folder);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) check_case(argv[i]);
    if (argc == 1) {
        check_folder("scripts/examples");
        check_folder("spec/ordering/recorded");
    }
    return report();
}
