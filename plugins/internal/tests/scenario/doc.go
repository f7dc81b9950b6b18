// Package scenario holds no code. Its tests tell stories of outages, which the
// real plugins and SDKs live through on virtual time.
//
// In every one of them the fake world fails the test if a machine that holds
// work dies through our doing.
package scenario
