// Package v1pb has the messages of the gRPC protocol that ons-client 2.0 speaks.
package v1pb

// Service is the name of the protocol's service on the wire.
const Service = "apache.rocketmq.v1.MessagingService"
