# The plugin is compiled against a broker's own jars: Debian's, unless ACTIVEMQ_HOME or
# ACTIVEMQ_LIB says otherwise.
ACTIVEMQ_LIB ?= $(or $(ACTIVEMQ_HOME),/usr/share/activemq)/lib
PLUGIN_SOURCES := $(wildcard ffi/activemq/mqseal/activemq/*.java)
PLUGIN_JAR = $(BUILT)/mqseal-activemq.jar
# The jars' manifests name others that need not be there, which is all that the path lint sees.
JAVAC = javac --release 11 -encoding UTF-8 -Xlint:all,-path -Werror

PARTS += install-activemq
.PHONY: install-activemq

$(PLUGIN_JAR): $(PLUGIN_SOURCES)
	rm -rf $(BUILT)/activemq-classes
	$(JAVAC) -cp "$(ACTIVEMQ_LIB)/*" -d $(BUILT)/activemq-classes $^
	jar --create --file $@ -C $(BUILT)/activemq-classes .

ifneq ($(and $(shell command -v javac),$(wildcard $(ACTIVEMQ_LIB)/activemq-broker*.jar)),)
install-activemq: build $(PLUGIN_JAR)
	install -D -m 644 $(PLUGIN_JAR) "$(DEST)/lib/mqseal/activemq/mqseal-activemq.jar"
	install -D -m 755 $(BUILT)/libmqseal_activemq.so "$(DEST)/lib/mqseal/activemq/libmqseal_activemq.so"
else
install-activemq:
	@echo "SKIPPED: the ActiveMQ plugin needs javac and ActiveMQ's jars. Install default-jdk-headless" \
		"and activemq, or set ACTIVEMQ_LIB to a broker's lib folder." >&2
endif

.PHONY: demo-activemq
demo-activemq:
	bash tests/tools/activemq.sh >/dev/null
	$(MAKE) stage
	ffi/activemq/demo.sh "$(CURDIR)/target/stage"
