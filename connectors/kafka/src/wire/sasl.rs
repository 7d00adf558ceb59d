//! Logging in by PLAIN (RFC 4616) or SCRAM (RFC 5802).

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use freshet_core::{Error, Result};
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::connection::{Api, Connection, get_string, malformed, put_string};
use super::get_code;
use crate::client::failure;
use crate::security::{Mechanism, Sasl};

const HANDSHAKE: Api = Api { key: 17, version: 1 };
const AUTHENTICATE: Api = Api { key: 36, version: 0 };
/// Kafka's own range is 4,096 to 16,384.
const MAX_ITERATIONS: usize = 1_000_000;

pub(super) fn log_in(connection: &mut Connection, login: &Sasl) -> Result<()> {
    let mut request = Vec::new();
    put_string(&mut request, login.mechanism.name());
    check(get_code(&mut connection.exchange(HANDSHAKE, &request)?)?, login.mechanism.name())?;
    match login.mechanism {
        Mechanism::Plain => {
            say(connection, &format!("\0{}\0{}", login.user, login.password.expose())).map(drop)
        }
        Mechanism::ScramSha256 => scram(connection, login, MessageDigest::sha256()),
        Mechanism::ScramSha512 => scram(connection, login, MessageDigest::sha512()),
    }
}

fn scram(connection: &mut Connection, login: &Sasl, digest: MessageDigest) -> Result<()> {
    let mut random = [0; 24];
    openssl::rand::rand_bytes(&mut random).map_err(crypto_failure)?;
    let own_nonce = BASE64.encode(random);
    let first = format!("n={},r={own_nonce}", login.user.replace('=', "=3D").replace(',', "=2C"));
    let challenge = say(connection, &format!("n,,{first}"))?;

    let attribute = |name| challenge.split(',').find_map(|each: &str| each.strip_prefix(name));
    let nonce = attribute("r=").filter(|nonce| nonce.starts_with(&own_nonce));
    let salt = attribute("s=").and_then(|salt| BASE64.decode(salt).ok());
    let iterations = attribute("i=").and_then(|count| count.parse().ok());
    let (Some(nonce), Some(salt), Some(iterations @ 1..=MAX_ITERATIONS)) = (nonce, salt, iterations) else {
        return Err(malformed(()));
    };
    let last = format!("c=biws,r={nonce}");
    let transcript = format!("{first},{challenge},{last}");
    let (proof, signature) =
        prove(digest, login.password.expose(), &salt, iterations, &transcript).map_err(crypto_failure)?;
    if say(connection, &format!("{last},p={proof}"))? == format!("v={signature}") {
        return Ok(());
    }
    check(Code::Authentication, "the broker does not know the password")
}

/// The client's proof and the signature to expect of the broker, in Base64.
fn prove(
    digest: MessageDigest,
    password: &str,
    salt: &[u8],
    iterations: usize,
    transcript: &str,
) -> Result<(String, String), ErrorStack> {
    let hmac = |key: &[u8], text: &str| {
        Signer::new(digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(text.as_bytes())
    };
    let mut salted = vec![0; digest.size()];
    openssl::pkcs5::pbkdf2_hmac(password.as_bytes(), salt, iterations, digest, &mut salted)?;
    let client_key = hmac(&salted, "Client Key")?;
    let mask = hmac(&hash(digest, &client_key)?, transcript)?;
    let proof: Vec<_> = client_key.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
    Ok((BASE64.encode(proof), BASE64.encode(hmac(&hmac(&salted, "Server Key")?, transcript)?)))
}

/// Gives the broker's answer.
fn say(connection: &mut Connection, text: &str) -> Result<String> {
    let request = [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let mut reply = connection.exchange(AUTHENTICATE, &request)?;
    check(get_code(&mut reply)?, &get_string(&mut reply)?)?;
    Ok(String::from_utf8_lossy(reply.get(4..).unwrap_or_default()).into_owned())
}

fn check(code: Code, detail: &str) -> Result<()> {
    if code == Code::NoError {
        Ok(())
    } else {
        Err(failure(code, format!("cannot log in: {code}: {detail}")))
    }
}

fn crypto_failure(error: ErrorStack) -> Error {
    Error::internal(format!("SCRAM failed: {error}"))
}
