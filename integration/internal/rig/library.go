//go:build integration

package rig

// A Library is an unmodified client library.
type Library struct {
	Name string

	abilities       Ability
	backend, secure backend

	// What its clients get unless their configuration says otherwise.
	credentials Credentials
	naming      Naming
	consumers   *Library
}

// An Ability is something that not every library has an API for. They combine with |.
type Ability uint

// The abilities.
const (
	Modes        Ability = 1 << iota // [Async] and [OneWay]
	Batches                          // [Batch]
	DelayLevels                      // [Message.Level]
	Transactions                     // [ProducerConfig.Transactional]
	RetryLimit                       // [ConsumerConfig.MaxRetries]
	Pulling                          // [ConsumerConfig.Pull]
	Signing                          // [Credentials]
	Namespaces                       // [Naming.Namespace]
	AddressURLs                      // [Naming.AddressURL]
	TLS                              // [Library.OverTLS]
	ONSAPI                           // ons-client's classes
	Receiving                        // [ConsumerConfig.Simple]
	Recalls                          // [Producer.Recall]

	onsAbilities    = ONSAPI | Signing | Namespaces | AddressURLs
	apacheAbilities = Batches | DelayLevels | Signing | Namespaces
	v1Abilities     = ONSAPI | Modes | Transactions | RetryLimit | Signing | Namespaces
	v2Abilities     = Transactions | Receiving | Signing | Namespaces
)

// The libraries. Each Java one runs in a JVM of its own, shared by all tests.
var (
	ONS179  = javaLibrary("ons-1.7.9", jars("ons-1.7.9"), "OnsDriver", onsAbilities)
	ONS180  = javaLibrary("ons-1.8.0", jars("ons-1.8.0"), "OnsDriver", onsAbilities)
	ONS184  = javaLibrary("ons-1.8.4", jars("ons-1.8.4"), "OnsDriver", onsAbilities)
	ONS1888 = javaLibrary("ons-1.8.8.8", jars("ons-1.8.8.8"), "OnsPullDriver", onsAbilities|Pulling)

	// Java420 uses the VIP port by default.
	Java420 = javaLibrary("java-4.2.0", jars("apache-4.2.0"), "Apache42Driver", Batches|DelayLevels)
	Java451 = javaLibrary("java-4.5.1", V451.jars(), "ApacheDriver", apacheAbilities)
	Java497 = javaLibrary("java-4.9.7", V497.jars(), "ApacheDriver", apacheAbilities)
	Java550 = javaLibrary("java-5.5.0", V550.jars(), "ApacheDriver", apacheAbilities|Recalls)
	// Java497Binary writes binary frame headers in place of JSON ones.
	Java497Binary = javaLibrary("java-4.9.7-binary", V497.jars(), "ApacheDriver", apacheAbilities,
		"-Drocketmq.serialize.type=ROCKETMQ")
	// Spring is rocketmq-spring-boot-starter, with an application context for each client.
	Spring = javaLibrary("spring", jars("spring-2.3.6"), "SpringDriver", apacheAbilities)

	// AliONS is npm's ali-ons.
	AliONS = &Library{
		Name: "ali-ons", abilities: DelayLevels | RetryLimit | Signing | Namespaces | AddressURLs,
		backend: processBackend{"ali-ons",
			scriptCommand("node", "ali_ons_driver.js", "NODE_PATH", "ali-ons-3.12.0/node_modules")},
	}
	// Python is PyPI's rocketmq, which wraps the C++ client. Its bodies end at the
	// first zero byte, and it sends a [Batch] that no broker takes for one.
	Python = &Library{
		Name: "python", abilities: Modes | DelayLevels | Signing,
		backend: processBackend{"python", scriptCommand("python3", "python_driver.py", "PYTHONPATH", "python-0.4.4")},
	}

	Go = &Library{
		Name: "go", abilities: apacheAbilities | Modes | Transactions | RetryLimit | TLS,
		backend: goBackend{}, secure: processBackend{"go-tls", goDriverCommand},
	}
)

// The gRPC libraries. Each runs in one process, shared by all tests. The Java ones use TLS, as they do by default.
var (
	ONS200  = grpcLibrary("ons-2.0.0", v1Abilities, inJVM("ons-2.0.0", "OnsDriver"))
	ONS2011 = grpcLibrary("ons-2.0.11", v1Abilities, inJVM("ons-2.0.11", "OnsDriver"))

	GRPCJava507 = grpcLibrary("grpc-java-5.0.7", v2Abilities, inJVM("grpc-java-5.0.7", "GrpcDriver"))
	GRPCJava520 = grpcLibrary("grpc-java-5.2.0", v2Abilities|Recalls, inJVM("grpc-java-5.2.0", "GrpcRecallDriver"))
	// GRPCPython takes a delivery time in whole seconds. Its driver gives any other as __STARTDELIVERTIME.
	GRPCPython = grpcLibrary("grpc-python", v2Abilities|Recalls,
		inScript(scriptCommand("python3", "grpc_python_driver.py", "PYTHONPATH", "grpc-python-5.1.2")))
	GRPCNode = grpcLibrary("grpc-node", v2Abilities|Recalls,
		inScript(scriptCommand("node", "grpc_node_driver.js", "NODE_PATH", "grpc-node-1.0.8/node_modules")))
)

// Has reports whether the library has all of the abilities.
func (l *Library) Has(abilities Ability) bool { return l.abilities&abilities == abilities }

// As returns the library with clients that sign.
func (l Library) As(signer Credentials) *Library {
	l.credentials = signer
	return &l
}

// In returns the library with clients that have an instance id.
func (l Library) In(namespace string) *Library {
	l.naming.Namespace = namespace
	return &l
}

// Via returns the library with clients that ask a URL for their name server.
func (l Library) Via(addressURL string) *Library {
	l.naming.AddressURL = addressURL
	return &l
}

// OverTLS returns the library with TLS on. Java clients verify the server and
// show a certificate, both as [Trusted]; the Go client can do neither.
func (l Library) OverTLS() *Library {
	l.backend = l.secure
	return &l
}

// To returns a library whose producers are l's, and whose consumers are another's.
func (l Library) To(consumers *Library) *Library {
	l.Name += " to " + consumers.Name
	l.consumers = consumers
	return &l
}
