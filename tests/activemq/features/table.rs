//! Every element of the broker's schema, and what sealing does to it.

/// Which broker a feature is tried in. Features that would hide each other are kept apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Host {
    /// On mKahaDB, with nothing that is warned of.
    Quiet,
    /// On the store in memory. `traceBrokerPathPlugin` is here since it changes a message while
    /// others write it out, which breaks connections with or without the plugin.
    Memory,
    /// On KahaDB, with mirrors and all else that is warned of.
    Warned,
}

/// What a feature does on a covered destination.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Same,
    /// Clients see something else, and a warning names the feature and this remedy.
    Differs(&'static str),
    /// Clients see the same, but plaintext gets out. A warning names the feature and this remedy.
    Leaks(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct Feature {
    /// The element or attribute.
    pub name: &'static str,
    pub host: Host,
    pub class: Class,
    /// `queue` or `topic`, and a method of `Features.java`.
    pub scenario: &'static str,
    /// The messages that come without the plugin, which shows that the feature was at work.
    pub gives: &'static str,
    /// Attributes of its policy entry.
    pub attributes: &'static str,
    /// The child of its policy entry that the element goes in, and the element's attributes.
    pub element: Option<(&'static str, &'static str)>,
    /// More children. In all of these `{}` is the destination's name.
    pub children: &'static str,
}

const fn same(name: &'static str, scenario: &'static str, gives: &'static str) -> Feature {
    let (host, class) = (Host::Quiet, Class::Same);
    Feature { name, host, class, scenario, gives, attributes: "", element: None, children: "" }
}

impl Feature {
    const fn under(self, parent: &'static str, attributes: &'static str) -> Self {
        Self { element: Some((parent, attributes)), ..self }
    }

    const fn set(self, attributes: &'static str) -> Self {
        Self { attributes, ..self }
    }

    const fn with(self, children: &'static str) -> Self {
        Self { children, ..self }
    }

    const fn on(self, host: Host) -> Self {
        Self { host, ..self }
    }

    const fn but(self, class: Class) -> Self {
        Self { class, host: Host::Warned, ..self }
    }
}

const fn queue(name: &'static str) -> Feature {
    same(name, "queue queue", "2 3 0 1")
}

const fn topic(name: &'static str) -> Feature {
    same(name, "topic topic", "1 3 99 0 1 2 3 99")
}

const fn durable(name: &'static str) -> Feature {
    same(name, "topic durable", "1 3 99")
}

const fn late(name: &'static str, attributes: &'static str, gives: &'static str) -> Feature {
    same(name, "topic late", gives).under(RECOVERY, attributes)
}

const fn evicts(name: &'static str, attributes: &'static str, gives: &'static str) -> Feature {
    same(name, "topic behind", gives).under("messageEvictionStrategy", attributes).with(KEEP_THREE)
}

const fn groups(name: &'static str) -> Feature {
    same(name, "queue groups", "0 1 2 99").under("messageGroupMapFactory", "")
}

const RECOVERY: &str = "subscriptionRecoveryPolicy";
const LIMIT: &str = "pendingMessageLimitStrategy";
const KEEP_THREE: &str = "<pendingMessageLimitStrategy>
    <constantPendingMessageLimitStrategy limit='3'/></pendingMessageLimitStrategy>";
const SHARED: &str = "<deadLetterStrategy><sharedDeadLetterStrategy processNonPersistent='true'>
    <deadLetterQueue><queue physicalName='DEAD.{}'/></deadLetterQueue>
    </sharedDeadLetterStrategy></deadLetterStrategy>";
const QUERY: &str = "<subscriptionRecoveryPolicy><queryBasedSubscriptionRecoveryPolicy><query>
    <bean xmlns='http://www.springframework.org/schema/beans' class='FeatureBeans$Query'/>
    </query></queryBasedSubscriptionRecoveryPolicy></subscriptionRecoveryPolicy>";
const CLEAR: Class = Class::Differs("properties.clear");

#[rustfmt::skip]
pub(super) const TRIED: &[Feature] = &[
    queue("mKahaDB"),
    durable("filteredKahaDB"),
    queue("kahaDB").on(Host::Warned),
    queue("memoryPersistenceAdapter").on(Host::Memory),
    durable("memoryPersistenceAdapter").on(Host::Memory),

    queue("storeCursor").under("pendingQueuePolicy", ""),
    queue("vmQueueCursor").under("pendingQueuePolicy", ""),
    queue("fileQueueCursor").under("pendingQueuePolicy", ""),
    topic("vmCursor").under("pendingSubscriberPolicy", ""),
    topic("fileCursor").under("pendingSubscriberPolicy", ""),
    durable("storeDurableSubscriberCursor").under("pendingDurableSubscriberPolicy", ""),
    durable("vmDurableCursor").under("pendingDurableSubscriberPolicy", ""),
    durable("fileDurableSubscriberCursor").under("pendingDurableSubscriberPolicy", ""),

    same("prioritizedMessages", "queue queue", "3 2 1 0").set("prioritizedMessages='true'"),
    queue("useCache").set("useCache='false'"),
    queue("reduceMemoryFootprint").set("reduceMemoryFootprint='true'"),
    durable("reduceMemoryFootprint").set("reduceMemoryFootprint='true'"),
    queue("optimizedDispatch").set("optimizedDispatch='true'"),
    queue("strictOrderDispatch").set("strictOrderDispatch='true'"),
    queue("persistJMSRedelivered").set("persistJMSRedelivered='true'"),
    queue("allConsumersExclusiveByDefault").set("allConsumersExclusiveByDefault='true'"),

    topic("simpleDispatchPolicy").under("dispatchPolicy", ""),
    topic("roundRobinDispatchPolicy").under("dispatchPolicy", ""),
    topic("strictOrderDispatchPolicy").under("dispatchPolicy", ""),
    topic("priorityNetworkDispatchPolicy").under("dispatchPolicy", ""),
    same("priorityDispatchPolicy", "topic addressed", "1 2 99").under("dispatchPolicy", ""),
    same("clientIdFilterDispatchPolicy", "topic addressed", "1 99")
        .under("dispatchPolicy", "ptpSuffix='{}'").but(CLEAR),

    groups("simpleMessageGroupMapFactory"),
    groups("cachedMessageGroupMapFactory"),
    groups("messageGroupHashBucketFactory"),

    late("noSubscriptionRecoveryPolicy", "", "99"),
    late("lastImageSubscriptionRecoveryPolicy", "", "5 99"),
    late("fixedCountSubscriptionRecoveryPolicy", "maximumSize='3'", "3 5 99"),
    late("timedSubscriptionRecoveryPolicy", "recoverDuration='600000'", "1 3 5 99"),
    late("fixedSizedSubscriptionRecoveryPolicy", "maximumSize='6500'", "1 3 5 99")
        .but(Class::Differs("maximumSize")),
    same("retainedMessageSubscriptionRecoveryPolicy", "topic retained", "1 99"),
    same("queryBasedSubscriptionRecoveryPolicy", "topic late", "7 99")
        .with(QUERY).but(Class::Differs("plaintext = \"allow\"")),

    same("constantPendingMessageLimitStrategy", "topic behind", "0 4 5 99").under(LIMIT, "limit='3'"),
    same("prefetchRatePendingMessageLimitStrategy", "topic behind", "0 5 99").under(LIMIT, "multiplier='2'"),
    evicts("oldestMessageEvictionStrategy", "", "0 4 5 99"),
    evicts("oldestMessageWithLowestPriorityEvictionStrategy", "", "0 1 5 99"),
    evicts("uniquePropertyMessageEvictionStrategy", "propertyName='key'", "0 1 5 99").but(CLEAR),
    same("abortSlowConsumerStrategy", "topic aborted", "aborted")
        .under("slowConsumerStrategy", "checkPeriod='100' maxSlowDuration='100'"),
    same("abortSlowAckConsumerStrategy", "queue aborted", "aborted")
        .under("slowConsumerStrategy", "checkPeriod='100' maxSlowDuration='100' maxTimeSinceLastAck='100'"),

    same("sharedDeadLetterStrategy", "queue poison", "1 99").with(SHARED),
    same("expireMessagesPeriod", "queue expired", "1").set("expireMessagesPeriod='100'").with(SHARED),
    same("individualDeadLetterStrategy", "queue poison", "1 99").under("deadLetterStrategy", "queuePrefix='DEAD.'"),
    same("discarding", "queue poisonByDefault", "99").under("deadLetterStrategy", ""),
    same("discardingDLQBrokerPlugin", "queue poison", "99").with(SHARED),
    same("redeliveryPlugin", "queue redelivered", "1"),

    same("advisoryForDelivery", "queue delivered", "1 1").set("advisoryForDelivery='true'").but(CLEAR),
    same("advisoryForConsumed", "queue consumed", "1 1").set("advisoryForConsumed='true'").but(CLEAR),
    same("advisoryForDiscardingMessages", "topic discarded", "0 4 5 99 1")
        .set("advisoryForDiscardingMessages='true'").with(KEEP_THREE).but(CLEAR),
    same("includeBodyForAdvisory", "queue consumed", "1 1")
        .set("advisoryForConsumed='true' includeBodyForAdvisory='true'").but(Class::Differs("turn it off")),
    same("sendAdvisoryIfNoConsumers", "topic unheard", "1 99")
        .set("sendAdvisoryIfNoConsumers='true'").but(Class::Differs("turn it off")),

    same("timeStampingBrokerPlugin", "queue stamped", "1 lives 3600000"),
    same("destinationPathSeparatorPlugin", "queue slashes", "1 99"),
    same("forcePersistencyModeBrokerPlugin", "queue forced", "1 mode 2").on(Host::Memory),
    same("statisticsBrokerPlugin", "queue counted", "3 3").on(Host::Warned),
    same("statisticsBrokerPlugin", "topic listed", "own").on(Host::Warned),
    same("traceBrokerPathPlugin", "queue path", "earlier,broker")
        .but(Class::Differs("encrypt_rfh2_header")).on(Host::Memory),
    same("messageAuthorizationPolicy", "topic barred", "1 99").but(CLEAR),
    same("mirroredQueue", "queue mirrored", "1 1").on(Host::Warned),
    same("plugins", "queue slashes", "1 99").but(Class::Differs("bean first")),
    queue("loggingBrokerPlugin").but(Class::Leaks("logProducerEvents")),
    queue("udpTraceBrokerPlugin").but(Class::Leaks("remove")),
    queue("virtualSelectorCacheBrokerPlugin").but(Class::Leaks("persistFile")),
];

/// The same, as part of a broker above or of the usual one, or in the tests of their own subject.
pub(super) const SAME_ELSEWHERE: &str = "
    authorizationPlugin broker compositeQueue compositeTopic filteredDestination
    forcePersistencyModeBroker jaasAuthenticationPlugin memoryUsage networkConnector pListStoreImpl
    policyEntry policyMap postgresql-jdbc-adapter queue redeliveryPolicy redeliveryPolicyMap
    storeUsage systemUsage tempQueue tempUsage topic transportConnector
    virtualDestinationInterceptor virtualTopic";

/// Caught, in the tests of their own subject.
pub(super) const CAUGHT_ELSEWHERE: &str = "jdbcPersistenceAdapter";

pub(super) const NOT_TRIED: &str = "
    axionJDBCAdapter blobJDBCAdapter bytesJDBCAdapter db2JDBCAdapter defaultJDBCAdapter
    hsqldb-jdbc-adapter imageBasedJDBCAdaptor informixJDBCAdapter maxdb-jdbc-adapter
    mysql-jdbc-adapter oracleBlobJDBCAdapter oracleJDBCAdapter sqlServerJDBCAdapter
    streamJDBCAdapter sybase-jdbc-adapter transact-jdbc-adapter
    journalPersistenceAdapter journalPersistenceAdapterFactory journaledJDBC
    compositeDemandForwardingBridge conditionalNetworkBridgeFilterFactory
    defaultNetworkBridgeFilterFactory demandForwardingBridge forwardingBridge ldapNetworkConnector
    multicastNetworkConnector proxyConnector
    inboundQueueBridge inboundTopicBridge jmsQueueConnector jmsTopicConnector outboundQueueBridge
    outboundTopicBridge simpleJmsMessageConvertor
    connectionDotFilePlugin brokerService jobSchedulerUsage multicastTraceBrokerPlugin
    partitionBrokerPlugin queueDispatchSelector runtimeConfigurationPlugin simpleDispatchSelector
    tempTopic jaasCertificateAuthenticationPlugin jaasDualAuthenticationPlugin
    simpleAuthenticationPlugin";

pub(super) const NEVER_MEETS_A_MESSAGE: &str = "
    authenticationUser authorizationEntry authorizationMap cachedLDAPAuthorizationMap
    lDAPAuthorizationMap simpleAuthorizationMap tempDestinationAuthorizationEntry sslContext
    database-locker lease-database-locker shared-file-locker transact-database-locker statements
    defaultIOExceptionHandler jDBCIOExceptionHandler leaseLockerIOExceptionHandler
    connectionFactory pooledConnectionFactory prefetchPolicy xaConnectionFactory
    defaultUsageCapacity usageCapacity destinationDotFilePlugin destinationEntry destinationsPlugin
    managementContext publishedAddressPolicy reconnectionPolicy taskRunnerFactory";
