CFLAGS = -O2 -Wall -Wextra
LDLIBS = -lm
OBJECTS = main.o fractal.o blur.o matrix.o

picture: $(OBJECTS)
	$(CC) $(LDFLAGS) -o $@ $(OBJECTS) $(LDLIBS)

$(OBJECTS): picture.h

clean:
	rm -f picture $(OBJECTS)

.PHONY: clean
