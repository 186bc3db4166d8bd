"""Apache Kafka with ACLs, and with TLS and SASL listeners beside its plaintext one."""

import uuid

import trustme
from cryptography.hazmat.primitives import serialization
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourcePatternFilter,
    ResourceType,
    UserScramCredentialUpsertion,
)

from scripts.kafka.cluster import HOST, find_free_ports
from tests.brokers import TIMEOUT_SECONDS, ApacheBroker, Broker
from tests.commands import wait_until

PASSWORD = "correct=horse,battery"
SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
CLIENT_NAME = "certified-client"


def _encode_pkcs8(certificate):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


class SecuredBroker(ApacheBroker):
    """Plaintext clients and the certificate of `CLIENT_NAME` are super users. Others need ACLs."""

    def __init__(self, directory):
        super().__init__(directory)
        self.authority, self.authority_path = trustme.CA(), directory / "authority.pem"
        self.authority.cert_pem.write_to_path(self.authority_path)
        certificate = self.authority.issue_cert(HOST)
        protocols = ("SSL", "SASL_SSL")
        unused_ports = [p for p in find_free_ports(4) if p not in (self.port, self.controller_port)]
        self._ports = dict(zip(protocols, unused_ports, strict=False))
        settings, login_modules = self.settings[0], "org.apache.kafka.common.security"
        for protocol, port in self._ports.items():
            settings["listeners"] += f",{protocol}://{HOST}:{port}"
            settings["listener.security.protocol.map"] += f",{protocol}:{protocol}"
        for mechanism in SCRAM_MECHANISMS:
            key = f"listener.name.sasl_ssl.{mechanism.lower()}.sasl.jaas.config"
            settings[key] = f"{login_modules}.scram.ScramLoginModule required;"
        settings |= {
            "sasl.enabled.mechanisms": ",".join(SCRAM_MECHANISMS),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": _encode_pkcs8(certificate),
            "ssl.keystore.certificate.chain": certificate.cert_chain_pems[0].bytes().decode(),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority_path,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{CLIENT_NAME}",
            # By default, compaction runs every 15 s, and retention every 5 minutes.
            "log.cleaner.backoff.ms": 200,
            "log.retention.check.interval.ms": 200,
            "log.initial.task.delay.ms": 0,
            "log.retention.ms": -1,  # Some tests' records have old timestamps.
        }

    def get_listener(self, protocol, **connection):
        """Return a listener's address with connection settings that trust its certificate."""
        defaults = {"security_protocol": protocol, "ssl_cafile": str(self.authority_path)}
        return Broker(f"{HOST}:{self._ports[protocol]}", defaults | connection)

    def create_user(self, mechanism=SCRAM_MECHANISMS[1], prefix="user"):
        """Return the SASL_SSL listener with the credentials of a new user, who has no ACLs."""
        name = f"{prefix}-{uuid.uuid4().hex[:8]}"
        with self.open_admin_client() as admin:
            credential = UserScramCredentialUpsertion(name, mechanism, PASSWORD)
            assert admin.alter_user_scram_credentials([credential]) == {name: None}
        self._wait_for_metadata()
        login = {"sasl_plain_username": name, "sasl_plain_password": PASSWORD}
        return self.get_listener("SASL_SSL", sasl_mechanism=mechanism, **login)

    def set_acls(self, user, acls):
        """Replace a user's ACLs. Each is (operation, resource type, name, pattern type)."""
        principal = f"User:{user.connection['sasl_plain_username']}"
        allow = ACLPermissionType.ALLOW
        any_resource = ResourcePatternFilter(ResourceType.ANY, None, ACLResourcePatternType.ANY)
        entries = []
        for operation, resource_type, name, pattern_type in acls:
            resource = ResourcePattern(
                ResourceType[resource_type], name, ACLResourcePatternType[pattern_type]
            )
            entries.append(ACL(principal, "*", ACLOperation[operation], allow, resource))
        with self.open_admin_client() as admin:
            admin.delete_acls([ACLFilter(principal, "*", ACLOperation.ANY, allow, any_resource)])
            if entries:
                assert not admin.create_acls(entries)["failed"]
        self._wait_for_metadata()

    def _wait_for_metadata(self):
        """Wait until the broker has applied every earlier record of the metadata log."""
        # A broker exposes a new topic before it applies the ACLs and credentials of the same
        # batch of records. The deletion is in a later batch.
        topic = self.create_topic(partitions=1)
        with self.open_admin_client() as admin:
            admin.delete_topics([topic])
            wait_until(lambda: topic not in admin.list_topics(), TIMEOUT_SECONDS)
