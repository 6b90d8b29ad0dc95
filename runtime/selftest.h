/* Finds out whether a device's floats are exact, by running code of the kind that kernels hold. */
#ifndef XCC_SELFTEST_H
#define XCC_SELFTEST_H

#include "driver.h"

/* Sets `earned` to those of the device's claims that hold, and the shortcuts that they hold with.
 * After a fault, nothing is known. */
INTERNAL enum fault self_test(const struct driver_ops *ops, struct gpu *gpu, const struct device_facts *facts,
                              uint32_t *earned);

/* Changes with the test, so a stored verdict is good only for one version. */
INTERNAL uint64_t self_test_version(void);

#endif
