CFLAGS = -O2 -Wall -MMD -MP

program: main.o libscale.a
	$(CC) $(LDFLAGS) $^ -o $@

libscale.a: scale.o
	$(AR) rcs $@ $^

-include main.d scale.d
