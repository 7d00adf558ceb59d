//! Generates the protocol's messages from `proto/`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files =
        protox::compile(["stream.proto", "table.proto", "timeseries.proto", "tunnel.proto"], ["proto"])?;
    prost_build::Config::new()
        .bytes(["."])
        .message_attribute(".", "#[cfg_attr(test, derive(serde::Serialize))]")
        .compile_fds(files)?;
    Ok(())
}
