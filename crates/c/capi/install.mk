PARTS += install-capi
.PHONY: install-capi header
install-capi: build
	install -D -m 755 $(BUILT)/libmqseal_capi.so "$(DEST)/lib/libmqseal.so"
	install -D -m 644 ffi/c/mqseal.h "$(DEST)/include/mqseal.h"
	install -D -m 644 ffi/c/example.c "$(DEST)/share/doc/mqseal/example.c"
	install -d "$(DEST)/lib/pkgconfig"
	sed 's/@VERSION@/$(VERSION)/' ffi/c/mqseal.pc > "$(DEST)/lib/pkgconfig/mqseal.pc"

header:
	MQSEAL_WRITE_HEADER=1 $(CARGO) test --workspace --test capi cbindgen
