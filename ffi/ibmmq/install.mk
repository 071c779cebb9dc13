PARTS += install-ibmmq-check
.PHONY: install-ibmmq-check
install-ibmmq-check:
	install -D -m 755 ffi/ibmmq/check.sh "$(DEST)/share/mqseal/ibmmq/check.sh"
	install -m 644 -t "$(DEST)/share/mqseal/ibmmq" ffi/ibmmq/*.[ch] ffi/ibmmq/report.sh \
		ffi/ibmmq/questions.txt
