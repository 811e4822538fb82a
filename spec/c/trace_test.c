// lh_trace: a host traces its own scripts.
#include "host.h"

static char json_path[512], page_path[512], text[1 << 18];

#define ON_VIRTUAL ((lh_config){.clock = LH_CLOCK_VIRTUAL, .on_error = log_error})

static host *open_with_kit(lh_config config) {
    host *h = open_host(config);
    CHECK(lh_open_kit(h->loop));
    return h;
}

// Reads and removes the file. For a page, returns its data alone.
static const char *take_file(const char *path) {
    FILE *file = fopen(path, "rb");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file) fclose(file);
    remove(path);
    const char *data = strstr(text, "id=\"data\"");
    return data ? data : text;
}

static void test_a_page_has_jobs_output_and_errors(void) {
    host *h = open_with_kit((lh_config){.clock = LH_CLOCK_HOST, .on_error = log_error});
    SCRIPT(h, "print = log; own = print");
    CHECK(lh_trace(h->loop, page_path));
    SCRIPT(h, "io = nil; require = nil\n"
              "requestAnimationFrame(function() print('drawn', 1) end)\n"
              "setTimeout(function()\n error('broken') end, 20)");
    lh_set_timeout(h->loop, 5, note(h, "from C"));
    play(h, 16);
    play(h, 16);
    CHECK(lh_trace(h->loop, NULL));
    CHECK_LOG(h, "from C | drawn 1 | UNCAUGHT");
    SCRIPT(h, "assert(print == own)");
    const char *page = take_file(page_path);
    CHECK_CONTAINS(page, "\"callback\":\"script:2\",\"does\":\"call\"");
    CHECK_CONTAINS(page, "\"does\":\"native\"");
    CHECK_CONTAINS(page, "\"origin\":\"script:2\",\"text\":\"drawn\\u00091\\n\"");
    CHECK_CONTAINS(page, "\"job\":2,\"kind\":\"error\",\"message\":\"script:4: broken\"");
    CHECK_CONTAINS(page, "</html>");
    CLOSE(h);
}

static void switch_to_json(lua_State *L, void *data) {
    (void)L;
    CHECK(lh_trace(((host *)data)->loop, json_path));
}

static void test_a_trace_starts_and_ends_among_pending_work(void) {
    host *h = open_with_kit(ON_VIRTUAL);
    SCRIPT(h, "for i = 1, 2 do setTimeout(function() log(i) end, 10 * i) end");
    CHECK(lh_trace(h->loop, page_path));
    lh_set_timeout(h->loop, 15, with_host(h, switch_to_json));
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "1 | 2");
    CHECK_CONTAINS(take_file(page_path), "\"kind\":\"end\"");
    lh_free(h->loop);
    CLOSE(h);
    const char *json = take_file(json_path);
    CHECK_CONTAINS(
        json, "\"time\":20.000,\"scheduled from\":null,\"does\":\"call\",\"runs\":\"script:1\"");
    CHECK_CONTAINS(json, "\n]}\n");
}

static void test_the_watchdog_stops_the_script_and_not_the_trace(void) {
    host *h = open_with_kit(
        (lh_config){.clock = LH_CLOCK_VIRTUAL, .watchdog_ms = 200, .on_error = log_error});
    CHECK(lh_trace(h->loop, page_path));
    SCRIPT(h, "setTimeout(function() while true do clearTimeout(setTimeout(log)) end end)\n"
              "setTimeout(error, 5, 'later')");
    lh_run(h->loop);
    CHECK_LOG(h, "WATCHDOG | UNCAUGHT");
    CHECK(lh_trace(h->loop, NULL));
    FILE *file = fopen(page_path, "rb");
    fseek(file, -2000, SEEK_END);
    text[fread(text, 1, 2000, file)] = '\0';
    fclose(file);
    remove(page_path);
    CHECK_CONTAINS(text, "\"errorKind\":\"watchdog\"");
    CHECK_CONTAINS(text, "\"message\":\"later\"");
    CLOSE(h);
}

static void test_an_error_is_traced_with_no_on_error(void) {
    host *h = open_with_kit((lh_config){.clock = LH_CLOCK_VIRTUAL});
    CHECK(lh_trace(h->loop, page_path));
    SCRIPT(h, "setTimeout(async(function() error('x', 0) end))");
    CHECK_EQUAL(lh_run(h->loop), LH_ERROR);
    CLOSE(h);
    CHECK_CONTAINS(take_file(page_path), "\"job\":1,\"kind\":\"error\",\"message\":\"x\"");
}

static void test_failures_name_their_cause(void) {
    host *h = open_with_kit(ON_VIRTUAL);
    CHECK(lh_trace(h->loop, NULL));
    CHECK(!lh_trace(h->loop, "trace.txt"));
    CHECK_CONTAINS(h->error.message, ".json or .html");
    CHECK(!lh_trace(h->loop, "no such folder/trace.json"));
    CHECK_CONTAINS(h->error.message, "cannot write the trace: no such folder");
    SCRIPT(h, "io = nil");
    CHECK(!lh_trace(h->loop, json_path));
    CHECK_CONTAINS(h->error.message, "io and require");
    SCRIPT(h, "package.preload['loophost.trace'] = nil");
    CHECK(!lh_trace(h->loop, json_path));
    CHECK_CONTAINS(h->error.message, "lh_open_kit");
    CHECK_LOG(h, "UNCAUGHT | UNCAUGHT | UNCAUGHT | UNCAUGHT");
    CLOSE(h);
}

int main(int argc, char **argv) {
    (void)argc;
    snprintf(json_path, sizeof json_path, "%s-trace.json", argv[0]);
    snprintf(page_path, sizeof page_path, "%s-trace.html", argv[0]);
    RUN(test_a_page_has_jobs_output_and_errors);
    RUN(test_a_trace_starts_and_ends_among_pending_work);
    RUN(test_the_watchdog_stops_the_script_and_not_the_trace);
    RUN(test_an_error_is_traced_with_no_on_error);
    RUN(test_failures_name_their_cause);
    return report();
}
