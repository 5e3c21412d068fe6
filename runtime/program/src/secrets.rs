//! Refuses a command line that holds a secret, since every record repeats the command line.

/// How the schemes of policy servers begin, with those that people type in their place. The error
/// for a scheme that no backend takes is a record too.
const SERVER_SCHEMES: [&str; 5] = ["grpc", "zmq", "ws", "http", "tcp"];
/// Their value is meant as an address, even if it lacks its scheme.
const ADDRESS_FLAGS: [&str; 2] = ["--listen", "--trainer"];
/// How the names of secrets end, as in `access_token` and `X-Api-Key`.
const SECRET_NAMES: [&str; 8] =
    ["token", "secret", "password", "passwd", "apikey", "auth", "authorization", "signature"];

/// The error says where the secret is, and repeats nothing that was typed.
pub fn refuse(arguments: &[String]) -> Result<(), String> {
    let has_address = arguments.iter().any(|argument| argument.contains("://"));
    let mut previous = "";
    for (number, argument) in (1..).zip(arguments) {
        let attached = argument.split_once('=').filter(|_| argument.starts_with('-'));
        let (flag, value) = attached.unwrap_or((previous, argument));
        previous = argument;
        let is_address = ADDRESS_FLAGS.contains(&flag) || is_server_address(value);
        // A parameter of any name may be a secret, and no policy protocol needs one.
        let fault = if is_address && value.contains(['@', '?', '#', '=']) {
            "is an address with a user or a parameter (@, ?, # or =), which may be a secret"
        } else if value.split([' ', '\n', '"', '\'']).any(has_credentials) {
            "holds an address with a secret"
        } else if has_address && flag == "--backend-option" && is_secret_option(value) {
            "is an option that holds a secret"
        } else {
            continue;
        };
        return Err(format!(
            "argument {number} {fault}, and records repeat the command line; take that out, and \
             put a server's token in RLDB_TOKEN"
        ));
    }
    Ok(())
}

fn is_server_address(text: &str) -> bool {
    text.trim_start().split_once("://").is_some_and(|(scheme, _)| {
        let scheme = scheme.to_ascii_lowercase();
        scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '+')
            && SERVER_SCHEMES.iter().any(|known| scheme.starts_with(known))
    })
}

/// For any other address, such as another plugin's or one in `--env-kwargs`. Those may need their
/// parameters, so only what is plainly a secret counts. Braces are left to Python's f-strings,
/// which can fill in a secret without showing it.
fn has_credentials(word: &str) -> bool {
    let authority = word.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let user = authority.and_then(|authority| authority.rsplit_once('@'));
    let query = word.split_once('?').map_or("", |(_, query)| query);
    let mut parameters = query.split(['&', ';']).filter_map(|pair| pair.split_once('='));
    let is_literal = |text: &str| !text.is_empty() && !text.contains('{');
    user.is_some_and(|(user, _)| is_literal(user))
        || parameters.any(|(name, value)| (name == "key" || is_secret(name)) && is_literal(value))
}

/// In `key.INPUT` and its like, the name is that of a model's input, which may well be `token`.
fn is_secret_option(option: &str) -> bool {
    option.split_once('=').is_some_and(|(key, _)| !key.contains('.') && is_secret(key))
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    SECRET_NAMES.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(line: &str) -> Result<(), String> {
        refuse(&Vec::from_iter(line.split('|').map(String::from)))
    }

    #[test]
    fn a_secret_is_refused_however_it_is_written_and_is_not_repeated() {
        for line in [
            "ws://me:sesame@robot",
            "ws://me:se/sa me@robot",
            "ws://robot/?token=sesame",
            "ws://robot:8000?t=sesame",
            "ws://robot/?sesame",
            "grpc://robot/walker#sesame",
            "zmq://robot/;key=sesame",
            " WSS://robot/?t=sesame",
            "https://robot/policy.onnx?sig=sesame",
            "robot:8000/?a=1&access_token=sesame",
            "other://me:sesame@robot",
            "other://robot?X-Api-Key=sesame",
            "--listen=ws://:0?t=sesame",
            "--trainer|me:sesame@robot:8001",
            r#"--env-kwargs|{"url": "ws://simulator?key=sesame"}"#,
            "--env-header=env = Robot('ws://sesame@simulator')",
            "ws://robot|--backend-option|remote:token=sesame",
            "--backend-option=API_KEY=sesame|ws://robot",
        ] {
            let error = checked(line).expect_err(line);
            assert!(error.contains("RLDB_TOKEN") && !error.contains("sesame"), "{error}");
        }
    }

    #[test]
    fn what_only_looks_like_a_secret_is_taken() {
        for line in [
            "grpc://[::1]:8001/walker/3|--listen=ws://:0|--output|me@robot?.md",
            "other://board?index=1",
            "ws://robot|--backend-option|token_file=token|--backend-option|key=state",
            "ws://robot|--backend-option|key.token=words|--backend-option|text.prompt=which cup?",
            "policy.onnx|--backend-option|token=7",
            r#"--env-kwargs|{"url": "ws://simulator?scene=2", "owner": "me@lab"}"#,
            "--env-header|import os;token=os.environ['T'];env=Robot(f'ws://lab?token={token}')",
        ] {
            assert_eq!(checked(line), Ok(()), "{line}");
        }
    }
}
