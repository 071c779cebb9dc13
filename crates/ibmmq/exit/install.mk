PARTS += install-exit
.PHONY: install-exit
install-exit: build
	install -D -m 755 $(BUILT)/libmqseal_exit.so "$(DEST)/lib/mqseal/ibmmq/mqseal"
	install -D -m 755 $(BUILT)/libmqseal_exit.so "$(DEST)/lib/mqseal/ibmmq/mqseal_r"
