// Requests and lingering work from C, and the rules of lua/scopes.md under a host's budget.
#include "host.h"

// The test's one source of values, and the id of the hold or promise that it made last.
static struct {
    host *h;
    lh_id id;
    int values, taken;
} source;

static void step_until_quiet(host *h) {
    while (lh_step(h->loop, NULL) == LH_BUSY) {
    }
}

// ---- Requests ----

static void note_wanted(void *data, bool is_wanted) {
    (void)data;
    log_text(source.h, is_wanted ? "wanted" : "unwanted");
    if (is_wanted && source.values) CHECK(lh_offer(source.h->loop, source.id));
}

static void take_value(lua_State *L, void *data) {
    CHECK_TEXT(((note_data *)data)->text, "taken back");
    log_text(source.h, "take");
    if (!source.values) return;
    source.values--;
    lua_pushinteger(L, ++source.taken);
    CHECK(lh_resolve(source.h->loop, L, source.id, 1));
}

static int ask(lua_State *L) {
    static const lh_request functions = {.on_wanted = note_wanted, .take = take_value};
    source.id = lh_promise(source.h->loop, L, "sensor", note(source.h, "taken back"));
    CHECK(lh_set_request(source.h->loop, source.id, &functions));
    if (source.values) CHECK(lh_offer(source.h->loop, source.id));
    return 1;
}

// ---- Lingering work ----

// Logs the request to end, and the words that say who made it.
static void log_asked_to_end(lua_State *L, void *note) {
    log_note(L, note);
    if (lua_isstring(L, 1)) log_stack(((note_data *)note)->h, L);
}

static lh_callback asked_to_end(void) {
    lh_callback callback = note(source.h, "asked");
    callback.run = log_asked_to_end;
    return callback;
}

static int start_hold(lua_State *L) {
    (void)L;
    source.id = lh_hold(source.h->loop, "motor", asked_to_end());
    CHECK(lh_set_lingering(source.h->loop, source.id, false));
    return 0;
}

static int start_operation(lua_State *L) {
    source.id = lh_promise(source.h->loop, L, "motor", asked_to_end());
    CHECK(lh_set_lingering(source.h->loop, source.id, false));
    return 1;
}

// ---- Closing ----

static int make_deferred_close(lua_State *L) {
    CHECK(lh_push_deferred_close(source.h->loop, L));
    return 1;
}

static int close_last(lua_State *L) {
    (void)L;
    CHECK(lh_close_last(source.h->loop, note(source.h, "closed last")));
    return 0;
}

static host *open_with_source(int values) {
    host *h = open_on(LH_CLOCK_HOST);
    source.h = h;
    source.values = values;
    source.taken = 0;
    define(h, "ask", ask);
    define(h, "startHold", start_hold);
    define(h, "startOperation", start_operation);
    define(h, "deferredClose", make_deferred_close);
    define(h, "closeLast", close_last);
    SCRIPT(h, "scope = loophost.scope() function go(fn) return scope:run(async(fn)) end\n"
              "function tell(p) p:andThen(function() log('over') end,\n"
              "  function(e) log(type(e) == 'table' and e.code or e) end) end\n"
              "function slow(name)\n"
              "  return loophost.defer(function() await(Promise.delay(10)) log(name) end) end\n"
              "function forever() await(Promise.delay(math.huge)) end");
    return h;
}

static void an_offer_is_taken_after_the_microtasks(void) {
    host *h = open_with_source(1);
    SCRIPT(h, "ask():andThen(log) Promise.resolve(1):andThen(type):andThen(log)");
    CHECK_LOG(h, "");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "number | take | 1");
    CHECK(!lh_offer(h->loop, source.id) && !lh_set_request(h->loop, source.id, &(lh_request){0}));
    CLOSE(h);
}

static void an_offer_is_good_for_one_take(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "ask():andThen(log)");
    CHECK(lh_offer(h->loop, source.id) && lh_offer(h->loop, source.id));
    CHECK_EQUAL(lh_timeout(h->loop), 0);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CHECK_LOG(h, "take");
    source.values = 1;
    CHECK(lh_offer(h->loop, source.id));
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "take | 1");
    CLOSE(h);
}

static void a_loser_takes_nothing_until_it_is_wanted_again(void) {
    host *h = open_with_source(1);
    SCRIPT(h, "request = ask() Promise.race({ 'won', request:andThen(type) }):andThen(log)");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "won | unwanted");
    lh_offer(h->loop, source.id);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    SCRIPT(h, "request:andThen(log)");
    step_until_quiet(h);
    CHECK_LOG(h, "wanted | take | 1");
    CLOSE(h);
}

static void a_loser_can_still_be_settled(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "request = ask() Promise.race({ 'won', request })");
    step_until_quiet(h);
    CHECK(lh_resolve(h->loop, h->L, source.id, 0));
    SCRIPT(h, "log(request:status())");
    CHECK_LOG(h, "unwanted | fulfilled");
    CLOSE(h);
}

static void a_loser_that_is_garbage_is_released(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "go(function() await(Promise.race({ 'won', ask() })) end)");
    for (int i = 0; i < 3; i++) {
        step_until_quiet(h);
        lua_gc(h->L, LUA_GCCOLLECT);
    }
    CHECK(!lh_is_pending(h->loop, source.id));
    CHECK_EQUAL(h->notes, 0);
    CHECK_LOG(h, "unwanted");
    CLOSE(h);
}

static void a_pause_makes_a_request_unwanted(void) {
    host *h = open_with_source(1);
    SCRIPT(h, "go(function() log(await(ask())) end) scope:pause()");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "unwanted");
    SCRIPT(h, "scope:resume()");
    step_until_quiet(h);
    CHECK_LOG(h, "wanted | take | 1");
    CLOSE(h);
}

static void a_cancel_after_an_offer_takes_nothing(void) {
    host *h = open_with_source(1);
    SCRIPT(h, "go(function() log(await(ask())) end) scope:cancel()");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "taken back");
    CHECK_EQUAL(source.values, 1);
    CLOSE(h);
}

static void a_budget_does_not_end_before_the_value_has_arrived(void) {
    host *h = open_with_source(1);
    SCRIPT(h, "go(function() log(await(async(await)(ask():andThen(tostring)))) end)");
    lh_step(h->loop, &(lh_budget){.jobs = 1});
    CHECK_LOG(h, "take | 1");
    CLOSE(h);
}

static void a_budget_is_overrun_by_a_thousand_microtasks_at_most(void) {
    host *h = open_with_source(1);
    SCRIPT(h,
           "count = 0 go(function() await(ask()) while true do count = count + await(1) end end)");
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.jobs = 1}), LH_BUSY);
    CHECK(global_number(h, "count") > 900 && global_number(h, "count") <= 1000);
    CHECK_LOG(h, "take");
    CLOSE(h);
}

static void a_lingering_hold_is_asked_last_and_waited_for(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "go(function() startHold() local _ <close> = slow('saved') forever() end)\n"
              "tell(scope:cancel())");
    CHECK(lh_queue_as(h->loop, source.id, LH_POLL, note(h, "its task")));
    play(h, 1);
    CHECK_LOG(h, "its task");
    CHECK_EQUAL(play(h, 1000), LH_WAITING);
    CHECK_LOG(h, "saved | asked | the cancel at script:2");
    CHECK(lh_clear(h->loop, source.id));
    CHECK_EQUAL(play(h, 0), LH_IDLE);
    CHECK_LOG(h, "over");
    CHECK(!lh_set_lingering(h->loop, source.id, false));
    CLOSE(h);
}

static void a_lingering_operation_is_asked_first_and_its_waiter_unwinds_after_it(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "tell(loophost.group(function()\n"
              "  local _ <close> = setmetatable({}, { __close = function() log('closed') end })\n"
              "  log(await(startOperation())) end):timeout(5))");
    play(h, 1000);
    CHECK_LOG(h, "asked | the group at script:1");
    lua_pushliteral(h->L, "dropped");
    CHECK(lh_resolve(h->loop, h->L, source.id, 1));
    CHECK_EQUAL(play(h, 0), LH_IDLE);
    CHECK_LOG(h, "closed | ETIMEDOUT");
    CLOSE(h);
}

static void the_failure_of_lingering_work_is_the_stops(void) {
    static const char *const scripts[] = {
        "tell(startOperation():timeout(5))",
        "tell(loophost.group(startOperation):timeout(5))",
        "go(startOperation) tell(scope:cancel())",
    };
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        host *h = open_with_source(0);
        SCRIPT(h, scripts[i]);
        CHECK_EQUAL(play(h, 1000), LH_WAITING);
        CHECK_CONTAINS(h->log, "asked");
        h->log[0] = '\0';
        lua_pushliteral(h->L, "jammed");
        CHECK(lh_reject(h->loop, h->L, source.id));
        CHECK_EQUAL(play(h, 0), LH_IDLE);
        CHECK_LOG(h, "jammed");
        CLOSE(h);
    }
}

static void lingering_work_may_outlast_time_outs(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "tell(scope:run(startOperation):timeout(5))");
    CHECK(lh_set_lingering(h->loop, source.id, true));
    play(h, 10);
    CHECK_LOG(h, "ETIMEDOUT");
    SCRIPT(h, "tell(scope:cancel())");
    play(h, 10);
    CHECK_LOG(h, "asked | the cancel at script:1");
    CHECK(lh_clear(h->loop, source.id));
    play(h, 0);
    CHECK_LOG(h, "over");
    CLOSE(h);
}

static void a_grace_time_spends_the_id_of_lingering_work(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "go(startHold) tell(scope:cancel(50))");
    play(h, 49);
    CHECK_LOG(h, "asked | the cancel at script:1");
    CHECK_EQUAL(play(h, 1), LH_IDLE);
    CHECK_LOG(h, "ETIMEDOUT");
    CHECK(!lh_is_pending(h->loop, source.id) && h->notes == 0);
    CLOSE(h);
}

static void freeing_the_loop_releases_what_lingers_or_is_offered(void) {
    host *h = open_with_source(1);
    SCRIPT(h, "go(startOperation) scope:cancel() ask()");
    CHECK_LOG(h, "asked | the cancel at script:1");
    CLOSE(h);
}

static void a_deferred_close_is_waited_for_as_a_defer_is(void) {
    host *h = open_with_source(0);
    SCRIPT(h, "local Child = { __close = deferredClose(function(child)\n"
              "  return Promise.delay(10, child.name):andThen(log) end) }\n"
              "go(function()\n"
              "  do local _ <close> = setmetatable({ name = 'a' }, Child) end log('after')\n"
              "  local _ <close> = setmetatable({ name = 'b' }, Child) forever() end)");
    play(h, 10);
    CHECK_LOG(h, "a | after");
    SCRIPT(h, "tell(scope:cancel())");
    play(h, 9);
    CHECK_LOG(h, "");
    play(h, 1);
    CHECK_LOG(h, "b | over");
    CLOSE(h);
}

static void closing_last_waits_only_in_a_stop(void) {
    host *h = open_with_source(0);
    SCRIPT(h,
           "local stream = setmetatable({}, { __close = closeLast })\n"
           "do local _ <close> = stream end\n"
           "go(function() local _ <close> = slow('saved') local _ <close> = stream forever() end)");
    CHECK_LOG(h, "closed last");
    SCRIPT(h, "tell(scope:cancel())");
    play(h, 10);
    CHECK_LOG(h, "saved | closed last | over");
    CLOSE(h);
}

// ---- Random programs under a budget ----

static void a_budget_leaves_the_outcome_of_the_model(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "outcome = require('spec.scope.model.outcome')\n"
              "programs, seed = require('spec.scope.model.programs'), 1000 warn('@off')");
    for (int round = 0; round < 100 && !tally.faults; round++) {
        SCRIPT(h, "seed = seed + 1 source = programs.source(programs.generate(seed))\n"
                  "main, notes = outcome.prepare_real(source) async(main)()");
        while (lh_step(h->loop, &(lh_budget){.jobs = 1 + round % 5}) != LH_IDLE) {
        }
        SCRIPT(h, "local difference = outcome.difference(outcome.of_model(source), notes)\n"
                  "if difference then log('seed', seed, difference) end");
        CHECK_LOG(h, "");
    }
    CLOSE(h);
}

static void a_host_may_cancel_and_pause_between_any_two_steps(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "local workers, random = require('spec.scope.workers'), math.random\n"
              "local function pause() return Promise.delay(random(20)) end\n"
              "local all, teams, work, audit\n"
              "local toil = async(function()\n"
              "  while true do pcall(await, work()) await(pause()) end end)\n"
              "function begin(seed)\n"
              "  math.randomseed(seed) work, audit = workers(random, pause, 3)\n"
              "  all, teams = loophost.scope(), {} end\n"
              "function disturb()\n"
              "  local i, choice = random(4), random(16)\n"
              "  if not teams[i] then teams[i] = all:run(loophost.scope) teams[i]:run(toil)\n"
              "  elseif choice == 1 then teams[i]:cancel():catch(type) teams[i] = nil\n"
              "  elseif choice == 2 then teams[i]:pause()\n"
              "  elseif choice < 8 then teams[i]:resume() end end\n"
              "finish = async(function() pcall(await, all:cancel()) audit(true) log('sound') end)\n"
              "seed = 0 warn('@off')");
    for (int round = 0; round < 100 && !tally.faults; round++) {
        SCRIPT(h, "seed = seed + 1 begin(seed)");
        for (int step = 0; step < 200; step++) {
            SCRIPT(h, "disturb()");
            lh_step(h->loop, &(lh_budget){.jobs = 1 + round % 5});
        }
        SCRIPT(h, "finish()");
        lh_run(h->loop);
        check(HERE, !strcmp(h->log, "sound"), "seed %d: %s %s", round + 1, h->log,
              h->error.message);
        h->log[0] = '\0';
    }
    CLOSE(h);
}

int main(void) {
    RUN(an_offer_is_taken_after_the_microtasks);
    RUN(an_offer_is_good_for_one_take);
    RUN(a_loser_takes_nothing_until_it_is_wanted_again);
    RUN(a_loser_can_still_be_settled);
    RUN(a_loser_that_is_garbage_is_released);
    RUN(a_pause_makes_a_request_unwanted);
    RUN(a_cancel_after_an_offer_takes_nothing);
    RUN(a_budget_does_not_end_before_the_value_has_arrived);
    RUN(a_budget_is_overrun_by_a_thousand_microtasks_at_most);
    RUN(a_lingering_hold_is_asked_last_and_waited_for);
    RUN(a_lingering_operation_is_asked_first_and_its_waiter_unwinds_after_it);
    RUN(the_failure_of_lingering_work_is_the_stops);
    RUN(lingering_work_may_outlast_time_outs);
    RUN(a_grace_time_spends_the_id_of_lingering_work);
    RUN(freeing_the_loop_releases_what_lingers_or_is_offered);
    RUN(a_deferred_close_is_waited_for_as_a_defer_is);
    RUN(closing_last_waits_only_in_a_stop);
    RUN(a_budget_leaves_the_outcome_of_the_model);
    RUN(a_host_may_cancel_and_pause_between_any_two_steps);
    return report();
}
