// What the kit and the network in memory (io/network.c) know of each other. Either can be linked
// without the other, so the kit leaves a pointer to its functions in the registry.
#ifndef KIT_SIMULATOR_H
#define KIT_SIMULATOR_H

#include "loophost.h"

#define SIMULATOR_KEY "loophost.simulator"
#define KEPT_STREAMS_KEY "loophost.kept" // lists the streams of a search's run, until the next run

// The network, as the kit drives it.
typedef struct Carrier {
    // Moves on what scripts have sent. Called where the system would be polled, and in a run that
    // varies the network also between any two tasks. Returns whether anything is under way.
    bool (*carry)(struct Carrier *carrier, lh_loop *loop, bool is_poll);
    // As lh_backend.list_idle.
    void (*list_idle)(struct Carrier *carrier, void (*tell)(void *user, lh_id hold), void *user);
} Carrier;

typedef enum TrafficKind {
    TRAFFIC_NONE,
    TRAFFIC_CONNECT,
    TRAFFIC_ACCEPT,
    TRAFFIC_READ,
    TRAFFIC_END,   // a read gets the end of the input
    TRAFFIC_RESET, // a read or a write hears of a reset
    TRAFFIC_WRITE,
    TRAFFIC_FAILURE // of a write, at once, which is neither a reply nor a choice
} TrafficKind;

enum { TRAFFIC_SHOWN = 40 };

// What happens on a connection, for the story of a failure.
typedef struct Traffic {
    TrafficKind kind;
    bool is_server; // the end at which it happens
    int connection; // from 1, in the order of the calls of connect
    size_t size;
    char start[TRAFFIC_SHOWN]; // of the bytes
} Traffic;

typedef enum Variation { VARY_SPLIT, VARY_RESET, VARY_CLIENT } Variation;

// Each acts on the loop that is running.
typedef struct Simulator {
    // Stands for that loop if its connections to itself stay in memory, and is NULL otherwise.
    const void *(*scenario)(lh_loop *loop);
    // Has the loop drive the carrier from now on, and returns the number of a new connection.
    int (*attach)(lh_loop *loop, Carrier *carrier);
    // Whether the run varies the network. If not, that does just what loopback would.
    bool (*varies)(lh_loop *loop);
    // Lets a task of LH_POLL come at any time, as a reply of spec.anytime does. The two numbers
    // stand for it in other runs too.
    void (*make_reply)(lh_loop *loop, lh_id task, uint32_t end, uint32_t count);
    // From 0, which is the ordinary run's, to count - 1.
    size_t (*choose)(lh_loop *loop, Variation variation, size_t count);
    // Describes the reply that was just made or is running, or the choice that was just not 0.
    // `subject` is the promise or hold that it affects.
    void (*describe)(lh_loop *loop, const Traffic *traffic, lh_id subject);
} Simulator;

#endif
