//! Reads back what was deployed through the API.

use std::sync::Arc;

use funi_model::{Declaration, Id, Secret};
use funi_platform::{Function, Origin};
use jiff::Timestamp;
use rusqlite::{Connection, Row};

use super::layers::Layers;

pub(super) fn one_key_secret(id: Id, value: Vec<u8>) -> Secret {
    Secret { files: [(id.name.clone(), value)].into(), id }
}

pub(super) fn read(database: &Connection) -> rusqlite::Result<Layers> {
    let mut layers = Layers::default();
    let id = |row: &Row<'_>| {
        Ok::<_, rusqlite::Error>(Id::new(row.get::<_, String>("name")?, row.get::<_, String>("namespace")?))
    };
    each_row(database, "functions", |row| {
        let (id, created) = (id(row)?, Timestamp::from_millisecond(row.get("created")?).unwrap_or_default());
        let json = serde_json::from_str(&row.get::<_, String>("declaration")?).unwrap_or_default();
        // Its script was checked when it was deployed.
        match Declaration::from_json(json).and_then(|declaration| declaration.to_workload(|_| Vec::new())) {
            Ok(workload) => {
                layers
                    .api
                    .functions
                    .insert(id, Arc::new(Function { workload, origin: Origin::Api, created, generation: 0 }));
            }
            Err(cause) => {
                tracing::error!(function = %id, "it is kept, but cannot be served until it is deployed again: {cause}");
            }
        }
        Ok(())
    })?;
    each_row(database, "secrets", |row| {
        layers.api.secrets.insert(id(row)?, one_key_secret(id(row)?, row.get("value")?));
        Ok(())
    })?;
    each_row(database, "namespaces", |row| {
        let namespace = serde_json::from_str(&row.get::<_, String>("json")?);
        layers.namespaces.insert(
            row.get("name")?,
            namespace.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?,
        );
        Ok(())
    })?;
    Ok(layers)
}

fn each_row(
    database: &Connection,
    table: &str,
    visit: impl FnMut(&Row<'_>) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    database.prepare(&format!("SELECT * FROM {table}"))?.query_map([], visit)?.collect()
}
