PARTS += install-ibmmq-check
.PHONY: install-ibmmq-check
install-ibmmq-check:
	install -D -m 755 ffi/ibmmq/check.sh "$(DEST)/share/mqseal/ibmmq/check.sh"
	install -D -m 644 ffi/ibmmq/probe.c "$(DEST)/share/mqseal/ibmmq/probe.c"
