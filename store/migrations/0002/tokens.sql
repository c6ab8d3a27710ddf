ALTER TABLE tokens ADD policies text[] NOT NULL DEFAULT '{}';
