PARTS += install-sandbox
.PHONY: install-sandbox
install-sandbox: build
	install -D -m 755 $(BUILT)/libmqm_r.so "$(DEST)/lib/mqseal/sandbox/libmqm_r.so"
