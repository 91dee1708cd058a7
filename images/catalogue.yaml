# The releases that rollproof knows. docs/reference/components.md says how they are found and checked.
#
# `file` and `sha256` pin a conda-forge package for linux-64. `debian` names the suite whose etcd-server
# has that version; Debian drops old files, so those are checked through apt's signed index instead.
# `official` pins the project's own archive, with the checksums that Kubespray records for it.

kubernetes:
  - version: 1.17.2
    server:
      file: kubernetes-server-1.17.2-haa36a5b_0.tar.bz2
      sha256: 8ce3a04805bea016929315f324d2c9617ce49f64a6e4554d6e25d503b61b4eaa
    node:
      file: kubernetes-node-1.17.2-haa36a5b_0.tar.bz2
      sha256: 00d8ca0ead9ef49048db78e908eeaff53ab9305c3234ff943173c4edde34a709
    client:
      file: kubernetes-client-1.17.2-haa36a5b_0.tar.bz2
      sha256: cff2d77207ca25638f30ce3d3b1c6fbf6809b18a24c43ca98bdf1d8195b72d20
  - version: 1.17.5
    server:
      file: kubernetes-server-1.17.5-haa36a5b_0.tar.bz2
      sha256: 9f492349206901f06a84aa00186a696cbbf32e58ddf05536b09738fd761dcf7c
    node:
      file: kubernetes-node-1.17.5-haa36a5b_0.tar.bz2
      sha256: 3b6c8beb9a9caccaa3013421236d680ea93425595e12efa23464c7355a1d5c7e
    client:
      file: kubernetes-client-1.17.5-haa36a5b_0.tar.bz2
      sha256: 811a1fa27cba9752624e2712565e39b64d975b8dcc7d0491aec9223b81525d03
  - version: 1.18.2
    server:
      file: kubernetes-server-1.18.2-haa36a5b_0.tar.bz2
      sha256: 22072e0e80ed1020c367b979c984a899468e2810783146003816b02ff025d370
    node:
      file: kubernetes-node-1.18.2-haa36a5b_0.tar.bz2
      sha256: f1d845466a30002948910d9d5a8109d8f183ee6b98c80fc39e1548497721277d
    client:
      file: kubernetes-client-1.18.2-haa36a5b_0.tar.bz2
      sha256: 779172f23523aa86b38624b25a568f58a9a3b40cf1b430654cc86019deda0cd9
  - version: 1.18.4
    server:
      file: kubernetes-server-1.18.4-haa36a5b_0.tar.bz2
      sha256: b6714f53a6fa1a5c8345837cdedc1f730e675ac750c8feff63edd7ebbb89d8b2
    node:
      file: kubernetes-node-1.18.4-haa36a5b_0.tar.bz2
      sha256: de00866a413e27fb79849b8179f41a55d56b1b52da1d92f227cd27d46a19853a
    client:
      file: kubernetes-client-1.18.4-haa36a5b_0.tar.bz2
      sha256: 01ea1af683a1c4188a4d9ba830213da7c64f8615ced9f0b776b8c1f78593bc84
  - version: 1.18.8
    server:
      file: kubernetes-server-1.18.8-haa36a5b_0.tar.bz2
      sha256: 00103989b445ec2c75ec8ea5489d396c3b2be9a1f53a79c9365326c1bfe379d2
    node:
      file: kubernetes-node-1.18.8-haa36a5b_0.tar.bz2
      sha256: 99a6a687c9b456bde512c7dafd82afcdb341eab7a94b827f1b7cca0eafe51744
    client:
      file: kubernetes-client-1.18.8-haa36a5b_0.tar.bz2
      sha256: d8de33d5c90ac6ab7de189da2936895d43be773c61f346bdbe208eb8f9299f10
  - version: 1.20.1
    server:
      file: kubernetes-server-1.20.1-h77c71de_0.tar.bz2
      sha256: a055414df3e7ea22261485213d7c0371a1f67280638fd79032e230316f201389
    node:
      file: kubernetes-node-1.20.1-h77c71de_0.tar.bz2
      sha256: 7460374213e9f6466fba420893874efe6f497a3c45eaaf4765be9508cef0fc2b
  - version: 1.20.3
    server:
      file: kubernetes-server-1.20.3-h77c71de_0.tar.bz2
      sha256: c07bcde5402a2ce3a946e934b56d11f511618436dca3bdfedcc737c8ef6b5871
    node:
      file: kubernetes-node-1.20.3-h77c71de_0.tar.bz2
      sha256: e3fdca21b8ce74bca046f40e4113aefebf0704e76abd3d338882576d4350e6df
    client:
      file: kubernetes-client-1.20.3-h77c71de_0.tar.bz2
      sha256: 2cdc1c26c100a41cc7ce01fbe198bfc69e78ee49b7d93fff566239f10d81c9b3
  - version: 1.21.0
    server:
      file: kubernetes-server-1.21.0-h77c71de_1.tar.bz2
      sha256: e2ec8a5fd352ac49cc62236637e6f378ae4251c0c5523d9fc617a706b21a2ea5
    node:
      file: kubernetes-node-1.21.0-h77c71de_1.tar.bz2
      sha256: 097e1fce3d012a85376c8637f2274522df1697ea167e7db7ee9987d6d77ab71f
    client:
      file: kubernetes-client-1.21.0-h77c71de_1.tar.bz2
      sha256: 1cd436a12fbe02aefbbabab18e061dca43cf013c6b06526eccd6f9989861fbcd
  - version: 1.21.2
    server:
      file: kubernetes-server-1.21.2-h77c71de_0.tar.bz2
      sha256: 2fa5773051e42b38df8ef9a20485ebbe5920e1ce3789e38568b7121766a13005
    node:
      file: kubernetes-node-1.21.2-h77c71de_0.tar.bz2
      sha256: ae56d32808c3f3559629f88ad359a7814a04901822a91a0a41a2b97c3f513f01
    client:
      file: kubernetes-client-1.21.2-h77c71de_0.tar.bz2
      sha256: f38bb2e2061fa431509cbe53d99ec182bec8a5a5a272876ba021d1891e3fd681
  - version: 1.22.4
    server:
      file: kubernetes-server-1.22.4-h77c71de_0.tar.bz2
      sha256: 175d8d6309feb42d893defe95e38565c60719b857cf199026708d6910f9f423a
    node:
      file: kubernetes-node-1.22.4-h77c71de_0.tar.bz2
      sha256: c188704a8c382313b014a9cc2ed315a517f6f55f18adbf215c34dfc2a947b5fa
    client:
      file: kubernetes-client-1.22.4-h77c71de_0.tar.bz2
      sha256: ccf3d8d0bd007d3dbb2abfacf6faa96adea52bdc1eeda4d6dda4a4dc40efab24
  - version: 1.23.5
    server:
      file: kubernetes-server-1.23.5-h77c71de_0.tar.bz2
      sha256: af97050fa4b80ca90e8b25f2ff99b069d4f2c9982421a52f256c871b667ed267
    node:
      file: kubernetes-node-1.23.5-h77c71de_0.tar.bz2
      sha256: d3547492c55f455bafb2af1458eb218bd78e74f5475b4667028760b4a983710d
    client:
      file: kubernetes-client-1.23.5-h77c71de_0.tar.bz2
      sha256: 0ca82e6da84a65f7dacccd0138ae6e95f6a675a037e1618b4a8f342b931bfdf0
  - version: 1.23.6
    server:
      file: kubernetes-server-1.23.6-h77c71de_0.tar.bz2
      sha256: deaecd2b04e94991ce6a327d77f3de584e75df4266534a2714321ca26c3575aa
    node:
      file: kubernetes-node-1.23.6-h77c71de_0.tar.bz2
      sha256: 1ff0f058dc3cb67b0db55fdd16e6ce885d744507fbb88f73f5fb67dcff734a39
    client:
      file: kubernetes-client-1.23.6-h77c71de_0.tar.bz2
      sha256: 2c9616bc094e528802c4dd0fd4cd3516a8695c5c2335ed26d1fc6da671fd12c2
  - version: 1.24.3
    server:
      file: kubernetes-server-1.24.3-h889fc20_0.tar.bz2
      sha256: f4cdd0e63210d630d5d5e1591039154c4f178c6543edb4d14e904298e3a6294d
    node:
      file: kubernetes-node-1.24.3-h889fc20_0.tar.bz2
      sha256: 0e76f5b6d9ee2176fea188412091b6366cb4240c6754979cb65271b12fc0cace
    client:
      file: kubernetes-client-1.24.3-h889fc20_0.tar.bz2
      sha256: 6614135bec4d21c1c8749774345b15cda1c3ec8bb0e54eed15880d674e21d067
  - version: 1.25.3
    server:
      file: kubernetes-server-1.25.3-h449c3f6_0.conda
      sha256: 3b8410040ff355d871ce90bcbccc6fba8482d097411da99a73d7bfb7e13bf264
    node:
      file: kubernetes-node-1.25.3-h449c3f6_0.conda
      sha256: 9be6b6d2fc4fc90741e2efb12a7e3b60f3bb44e6c458ef6e6fe8824635020c87
    client:
      file: kubernetes-client-1.25.3-h449c3f6_0.conda
      sha256: b6baddbf7fe6e53e71cf8998d225fa8e6d187b60dc0e466d34fbfe876aec9a5c
  - version: 1.29.4
    server:
      file: kubernetes-server-1.29.4-hca7a7c1_0.conda
      sha256: 5faca8d0481bde579f00d1fda0b4a97e0b33f36526a9ea1188a75a0fbfe381d3
    node:
      file: kubernetes-node-1.29.4-hca7a7c1_0.conda
      sha256: 1b2c35e8f021cb8aa0f98c54456645bb42dd646ad32a060bf58ab0fb7942db6b
    client:
      file: kubernetes-client-1.29.4-hca7a7c1_0.conda
      sha256: ca4a46621883ace084fc4ce3ccc36850f15f0e860b1e997f04aa88b3aeb664c9
  - version: 1.30.3
    server:
      file: kubernetes-server-1.30.3-haa56f51_0.conda
      sha256: f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6
    node:
      file: kubernetes-node-1.30.3-haa56f51_0.conda
      sha256: f68ae0e802d5db2bdbdb46b512a7b64fcf3eac339c10330ce77e48ec2581595e
    client:
      file: kubernetes-client-1.30.3-haa56f51_0.conda
      sha256: 88b0ac855600f255ae60a4c58a11ceee2258e520e3f9d2a90dead86ffe89f1a5
  - version: 1.31.4
    server:
      file: kubernetes-server-1.31.4-h6d84b8b_0.conda
      sha256: ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8
    node:
      file: kubernetes-node-1.31.4-h6d84b8b_0.conda
      sha256: 9e274292d2ea18eafc4901e1343a4efd36bb8ed441d2cdd24498a3ec4d421006
    client:
      file: kubernetes-client-1.31.4-h6d84b8b_0.conda
      sha256: 88cc0f8eec6115f9139d5d30ebad3f3e1c67480bb327ace3e45e1853258b5a56
  - version: 1.32.2
    server:
      file: kubernetes-server-1.32.2-h6d84b8b_0.conda
      sha256: bbed8b69ea99bac5f6c0319de9db88ba70c9de3bfecae2224e2b1b0c4ee24c43
    node:
      file: kubernetes-node-1.32.2-h6d84b8b_0.conda
      sha256: f47bc0a3eb54bd87ba5738d12e16c98e11cd0fb1020e7e0b820fc4846e80b63e
    client:
      file: kubernetes-client-1.32.2-h6d84b8b_0.conda
      sha256: 0ac5f836afda3a0f8e4ccd7c47fee001dba80f501e1a9957c2d7adc3835da08b
  - version: 1.32.3
    server:
      file: kubernetes-server-1.32.3-h6d84b8b_0.conda
      sha256: 2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d
    node:
      file: kubernetes-node-1.32.3-h6d84b8b_0.conda
      sha256: 063ee1d817ee574d52bc037651c96b7dcb7c832fc228fb705bc52a88fec86786
    client:
      file: kubernetes-client-1.32.3-h6d84b8b_0.conda
      sha256: 387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c
  - version: 1.33.2
    server:
      file: kubernetes-server-1.33.2-h90cef28_0.conda
      sha256: 8276d0ac84c5d383b6b4552eaa43d593a8a15c8fc4c9a4bc5cc4b07f02cd02f2
    client:
      file: kubernetes-client-1.33.2-h90cef28_0.conda
      sha256: 905ba9281841d723b9f119c8efa3a14323d2268b4030106938723b1c16730b30
  - version: 1.33.4
    server:
      file: kubernetes-server-1.33.4-hc050d84_0.conda
      sha256: a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9
    node:
      file: kubernetes-node-1.33.4-hc050d84_0.conda
      sha256: 9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa
    client:
      file: kubernetes-client-1.33.4-hc050d84_0.conda
      sha256: 70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1
  - version: 1.34.0
    server:
      file: kubernetes-server-1.34.0-h6950dcc_0.conda
      sha256: 4c17b091d4a19ee33caf4bb0a693f200acdef2509956cbdf400f7fce4b35852a
    node:
      file: kubernetes-node-1.34.0-h6950dcc_0.conda
      sha256: 464c7f3aa374e023cdb066b32e1715141a8c41c71a9c4c21e3a3e31199cda5cf
    client:
      file: kubernetes-client-1.34.0-h6950dcc_0.conda
      sha256: a6ea465425d8789a5210839c2ebfc1c8fbd6af5b99c786881229ca8b8d2e579e
  - version: 1.34.3
    server:
      file: kubernetes-server-1.34.3-h6950dcc_0.conda
      sha256: 631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907
    node:
      file: kubernetes-node-1.34.3-h6950dcc_0.conda
      sha256: d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16
    client:
      file: kubernetes-client-1.34.3-h6950dcc_0.conda
      sha256: 1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e

etcd:
  - version: 3.1.12
    conda:
      file: etcd-3.1.12-0.tar.bz2
      sha256: 23b80a689fb1c2f78aec8a9bf28d4cde7ddfe4deb281dbcb68a0ca3b4f6966b3
  - version: 3.1.16
    conda:
      file: etcd-3.1.16-0.tar.bz2
      sha256: ea1b9b18e3b1896c926fd34c9c6ea52a30aa762b2bc0009f43c5698727878912
  - version: 3.2.17
    conda:
      file: etcd-3.2.17-0.tar.bz2
      sha256: 82304e5224b5e7baa535c36f5a81d34b316519f35783f1071212ee47278a920e
  - version: 3.2.20
    conda:
      file: etcd-3.2.20-0.tar.bz2
      sha256: 2d814cdf9a164d1a2582e778b2c451fce2d033a83891fa984a799d84886e18d5
  - version: 3.2.21
    conda:
      file: etcd-3.2.21-0.tar.bz2
      sha256: f677cc36079365a45b069cdbf8579f4f891ee302fe5fa47f33bfaf9941602d68
  - version: 3.3.6
    conda:
      file: etcd-3.3.6-0.tar.bz2
      sha256: ba4676e6287ced5d3a306a04205689d7763fa02ef7e5625ff181674bd7706901
  - version: 3.3.8
    conda:
      file: etcd-3.3.8-0.tar.bz2
      sha256: 4bab3b3aeda2e3d784c21a442fbbe9fbf09fa599201cdc5bd279e9653d7c38f7
  - version: 3.3.9
    conda:
      file: etcd-3.3.9-h81701ea_1001.tar.bz2
      sha256: c3aaef47408d93c83554103c35240b50ecc1c862fe0d4833b27de5b442d52e9a
  - version: 3.3.10
    conda:
      file: etcd-3.3.10-h81701ea_1000.tar.bz2
      sha256: 2fe8631aa3a46f22475e0fa45be96538e047ddff342575867f7fdca93311881c
  - version: 3.3.11
    conda:
      file: etcd-3.3.11-h81701ea_1000.tar.bz2
      sha256: 2db408ab3ba5cf66497763763c2451918df606f2131dfb9b0a4ff2bfc6696f31
  - version: 3.3.12
    conda:
      file: etcd-3.3.12-h81701ea_0.tar.bz2
      sha256: 3b6bdb366a9b05849a24dfc1e5e21583d8349b250a89ea7b45f9cb1475824044
  - version: 3.3.13
    conda:
      file: etcd-3.3.13-h375a9b1_0.tar.bz2
      sha256: f59bbbd5581969c76a1532cf1e17758af44393d72467c28ab652b335927e3478
  - version: 3.3.14
    conda:
      file: etcd-3.3.14-h375a9b1_0.tar.bz2
      sha256: 8f15f8a98fef340e142303ce6080c8122fa0dfc24984b9ba240137c70836e03b
  - version: 3.3.15
    conda:
      file: etcd-3.3.15-h375a9b1_0.tar.bz2
      sha256: 00006e75b2ffe98054189c030de2ab9ea1e1bb2a36d2774495bcea17fee0c2f8
  - version: 3.4.3
    conda:
      file: etcd-3.4.3-h375a9b1_0.tar.bz2
      sha256: 4c28e1d6d856477de5920cdafbf7feeda71bfac1c148b743fbc22e9e380a977e
  - version: 3.4.7
    conda:
      file: etcd-3.4.7-h375a9b1_0.tar.bz2
      sha256: a664361df53ef19e1ebbfef2a22e882474831999233a0ec19efc885070ae75e6
  - version: 3.4.9
    conda:
      file: etcd-3.4.9-h375a9b1_0.tar.bz2
      sha256: 0576ff96f908e40e249de1af4dba4d3f34f6ff005c83669a9534fb94c1550c0e
  - version: 3.4.13
    conda:
      file: etcd-3.4.13-h375a9b1_0.tar.bz2
      sha256: fc221c0e9f5820f106b120af68094d881401ca2283294593e1caaa9ff2090449
  - version: 3.4.14
    conda:
      file: etcd-3.4.14-ha8f183a_0.tar.bz2
      sha256: a2e3dab15cb0a7a9005eb21b3371a38fe0686f36f4006bd0a407a67459d7297a
  - version: 3.4.15
    conda:
      file: etcd-3.4.15-ha8f183a_0.tar.bz2
      sha256: e38c234948f02401cc3139eec8297ec93497facea90ce69c7d88d12d85c7d13e
  - version: 3.4.16
    conda:
      file: etcd-3.4.16-ha8f183a_0.tar.bz2
      sha256: 0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4
  - version: 3.4.23
    debian: bookworm
  - version: 3.5.16
    debian: trixie
    official:
      amd64: b414b27a5ad05f7cb01395c447c85d3227e3fb1c176e51757a283b817f645ccc
      arm64: 8e68c55e6d72b791a9e98591c755af36f6f55aa9eca63767822cd8a3817fdb23
  - version: 3.5.30
    debian: sid
    official:
      amd64: a495115162845640be08c6cda069ff961260dbced53207c5a83b1b006ff2ea8e
      arm64: 4d19473d2567a58e1dbf556e0813b91d506666e58d23bfd5370660c67639eb5e

# From each release of Kubernetes on, the DefaultEtcdVersion of its kubeadm. Earlier ones have 3.5.16 or older.
kubeadm:
  1.31.14: 3.5.24
  1.32.0: 3.5.16
  1.32.10: 3.5.24
  1.33.0: 3.5.21
  1.33.6: 3.5.24
  1.34.0: 3.6.4
  1.34.2: 3.6.5
  1.35.0: 3.6.6
  1.36.0: 3.6.8
  1.37.0: 3.7.0

vault:
  - version: 1.19.0
    conda:
      file: vault-1.19.0-ha770c72_0.conda
      sha256: 6f3ad82e6fc3bc10651a27a8e6c60d62d37e1a8de2e12149397b5e27335f8324
  - version: 1.21.4
    conda:
      file: vault-1.21.4-hfc2019e_0.conda
      sha256: bf36e0d86fe7df75851955037453084268d7209286ed57fb0f19c5c53b6dc1e4
  - version: 2.0.1
    conda:
      file: vault-2.0.1-hfc2019e_0.conda
      sha256: c76ca68dffd0ef1a685e5261e1e4ab9b40afc7e45ddc599b39cd65eddaef3f95
