/* The store under many writers. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/wait.h>

#include "check.h"
#include "store.h"

enum { WRITERS = 16, KEYS = 3 };

static char text[STORE_ROOM];

/* Each writer's records are of one letter, and have a length that goes with it. */
static bool put(uint64_t key, int writer)
{
    memset(text, 'a' + writer, sizeof text);
    return store_put("test", key, text, 1000 + 3000 * writer);
}

static void check_record(uint64_t key)
{
    int64_t length = store_get("test", key, text, sizeof text);
    CHECK(length == 1000 + 3000 * (text[0] - 'a') && strspn(text, (char[]){text[0], 0}) == (size_t)length);
}

static pid_t start_writer(int writer)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    for (int round = 0; round < 400; round++)
        CHECK(put(round % KEYS, writer));
    _exit(0);
}

static void some_are_killed(void)
{
    pid_t writers[WRITERS];
    for (int key = 0; key < KEYS; key++)
        CHECK(put(key, 0));
    for (int writer = 0; writer < WRITERS; writer++)
        writers[writer] = start_writer(writer);
    for (int round = 0; round < 200 + WRITERS; round++) {
        int writer = round % WRITERS, status = 0;
        check_record(round % KEYS);
        usleep(200);
        kill(writers[writer], SIGKILL);
        CHECK(waitpid(writers[writer], &status, 0) > 0 && (status == 0 || status == SIGKILL));
        if (round < 200)
            writers[writer] = start_writer(writer);
    }
    for (int key = 0; key < KEYS; key++)
        check_record(key);
}

static void oldest_are_dropped(void)
{
    int64_t number = 0;
    CHECK(store_put_number("pins", 0, 7));
    for (int key = 0; key < 3 * STORE_RECORDS; key++)
        CHECK(store_put_number("test", key, key));
    CHECK(store_get_number("pins", 0, &number) && number == 7 && !store_get_number("test", 0, &number));
    CHECK(store_get_number("test", 3 * STORE_RECORDS - 1, &number) && number == 3 * STORE_RECORDS - 1);
    CHECK(!store_put("test", 0, text, STORE_ROOM));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {SCENARIO(some_are_killed), SCENARIO(oldest_are_dropped)};
    return run_scenario(scenarios, LENGTH(scenarios), argv[argc - 1]);
}
